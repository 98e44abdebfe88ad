/** Pulumi spells out a stack for each of its promises, in case one leaks. Through source maps that is slow. */
export function skipIdleStackTraces(): void {
  const spell = Error.prepareStackTrace;
  Error.prepareStackTrace = (error: Error, frames: NodeJS.CallSite[]): unknown =>
    frames[0]?.getFunctionName() === "debuggablePromise" ? error.name : spell(error, frames);
}

/** Merely taking those stacks is a fifth of a large program's time. `debuggable` is Pulumi's module of that name. */
export function skipIdleStackCapture(debuggable: { debuggablePromise?: (...args: unknown[]) => unknown }): void {
  const wrap = debuggable.debuggablePromise;
  if (!wrap) return;
  Reflect.set(debuggable, "debuggablePromise", (...args: unknown[]) => {
    const limit = Error.stackTraceLimit;
    // Unlike 0, this also keeps V8 from calling `prepareStackTrace`.
    Reflect.set(Error, "stackTraceLimit", undefined);
    try {
      return wrap(...args);
    } finally {
      Error.stackTraceLimit = limit;
    }
  });
}
