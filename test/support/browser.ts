import { type Browser, chromium, type Page } from "playwright-core";
import type { ServiceEnv } from "./start-service.js";

/** Headless Chromium that can reach only loopback. `env` is that of `describeWith(["chromium"], ...)`. */
export function launchBrowser(env: ServiceEnv): Promise<Browser> {
  return chromium.launch({
    executablePath: env.TEST_CHROMIUM,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    ],
  });
}

/**
 * Back, which may lead to Chromium's own page that offers to send a form again. `goBack` then fails before that page
 * has arrived. Until it has, Chromium refuses the next navigation, or Playwright takes this one's end for that one's.
 */
export async function goBack(page: Page): Promise<void> {
  const failing = (error: Error) => {
    if (!error.message.includes("ERR_CACHE_MISS")) throw error;
  };
  await Promise.all([page.waitForEvent("load"), page.goBack().catch(failing)]);
}
