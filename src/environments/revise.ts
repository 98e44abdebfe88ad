// What a draft becomes when it is saved: checked, given its live state, encrypted, and with the records of its rotators,
// targets and schedules. Nothing is written here.
import { DefinitionError } from "../api/definition-error.js";
import { isLockkeeperError, LockkeeperError } from "../common/errors.js";
import { secretStrings } from "../contract/marked.js";
import type { Ledger, RotatorRecord } from "../credentials/records.js";
import { protectsReaders, rolloutUnfinished } from "../credentials/rollouts.js";
import { sameState, stateOf } from "../credentials/state.js";
import {
  applyStates,
  createResolver,
  type Definition,
  type Diagnostic,
  type Evaluation,
  type ExposedSecret,
  evaluate,
  exposedSecrets,
  exposureWarning,
  type Path,
  sealSecrets,
} from "../language/index.js";
import type { Write } from "../store/port.js";
import { approveSaved } from "./approvals.js";
import { bindRotators } from "./bind-rotators.js";
import type { Change, CommitPorts } from "./commit.js";
import { matchSchedules } from "./declared-schedules.js";
import { viewing } from "./importers.js";
import { mayImportAddress, otherAddresses, type ProviderAddress, providerAddresses } from "./provider-addresses.js";
import type { ReviewPorts } from "./review.js";
import { type Binding, type Cipher, cipherOf } from "./revisions.js";
import { formerIfSame } from "./same-file.js";
import { unsealValues } from "./sealed.js";
import { Session } from "./session.js";
import type { Snapshot } from "./snapshot.js";

export interface DraftRequest {
  /** Makes the new definition. It may hold plaintext secrets. */
  draft(cipher: Cipher): Definition | Promise<Definition>;
  readonly editedPaths?: readonly Path[];
  readonly formerBindings?: readonly Binding[];
  /** The texts of all that change with it, before and after, which may show that a rotator was renamed. */
  readonly readers?: readonly [string, string];
  readonly force?: boolean;
}

export interface Revised {
  readonly definition: Definition;
  readonly bindings: readonly Binding[];
  readonly keyGeneration: number;
  readonly evaluation: Evaluation;
  /** The ledger's records that differ. */
  readonly records: Required<Pick<Change, "rotators" | "targets" | "schedules" | "formerApprovals" | "removed">>;
  readonly accountWrites: readonly Write[];
  /** See `SaveOperation`. */
  readonly restated: readonly Path[];
  /** Where the former definition's providers sent secrets, and this one's do not. */
  droppedAddresses(): Promise<ProviderAddress[]>;
  readonly diagnostics: Diagnostic[];
  readonly notices: string[];
}

export async function revise(
  ports: ReviewPorts & CommitPorts,
  before: Snapshot,
  former: Definition | undefined,
  request: DraftRequest,
): Promise<Revised> {
  const { head, ledger } = before;
  const { editedPaths = [], formerBindings, readers, force = false } = request;
  const keys = await ports.keyring.newestKeys();
  const cipher = cipherOf(keys, head.name);
  const draft = await request.draft(cipher);
  const unsealed = await unsealValues(keys, head.name, draft);

  // The former definition's providers are looked at too, and that should read no import again.
  const reading = former && mayImportAddress(former) ? viewing(ports) : ports;
  // Checking with secrets shown proves that each ciphertext opens, and that the author may open each import.
  const session = new Session(reading, "reveal");
  const options = session.options({ definition: draft, decrypt: unsealed.decrypt });
  const evaluation = await evaluate(draft, { ...options, isDraft: true });
  session.throwIfFailed();
  if (!evaluation.ok) throw new DefinitionError(evaluation.diagnostics);

  const resolver = createResolver(draft, options);
  const bound = await bindRotators(ports, {
    before,
    former,
    draft,
    resolver,
    editedPaths,
    formerBindings,
    readers,
    force,
  });
  const withStates = bound.states.length > 0 ? applyStates(draft, bound.states, cipher) : draft;
  const encrypted = await sealSecrets(unsealed.asStored(withStates), {
    ...ports.plugins,
    ...cipher,
    before: former,
  });
  const definition =
    editedPaths.length > 0 ? encrypted : formerIfSame(encrypted, { former, draft, ledger, rotators: bound.attached });
  const approved = await approveSaved(ports, before, [former, definition], bound.attached);
  const { rotators, targets, formerApprovals } = approved;
  const awaited = approved.removedTargets.filter(protectsReaders);
  if (awaited[0] && !force) throw rolloutUnfinished(awaited[0], "it cannot be removed");
  const unawaited = awaited.map(
    ({ name }) => `the rollout of ${name} is no longer waited for, so an old credential may end under its readers`,
  );
  const bindings = rotators.map(({ path, id }) => ({ path, id }));
  const names = new Set(targets.map(({ name }) => name));
  const schedules = await matchSchedules(definition, ledger, rotators, ports.clock.now());
  const records = {
    rotators: [...rotators.filter((each) => each !== ledger.rotators.get(each.id)), ...bound.detached],
    targets: targets.filter((each) => each !== ledger.targets.get(each.name)),
    formerApprovals,
    schedules: schedules.written,
    removed: {
      schedules: schedules.removed,
      rotators: bound.removed,
      targets: [...ledger.targets.keys()].filter((name) => !names.has(name)),
    },
  };
  const exposed = former
    ? exposedSecrets(former, definition, cipher.decrypt, () => secretStrings(evaluation.values))
    : [];
  if (!force) refuseFlattened(bound.detached, exposed);
  return {
    definition,
    bindings,
    keyGeneration: keys.generation,
    evaluation,
    records,
    accountWrites: bound.accountWrites,
    restated: restatedPaths(definition, ledger, rotators),
    droppedAddresses: (): Promise<ProviderAddress[]> => droppedAddresses(reading, former, definition),
    diagnostics: [...evaluation.diagnostics, ...unsealed.warnings, ...exposed.map(exposureWarning)],
    notices: [...bound.notices, ...schedules.notices, ...approved.notices, ...unawaited],
  };
}

/** Opened values that are saved back have a rotator's output in its place. */
function refuseFlattened(detached: readonly RotatorRecord[], exposed: readonly ExposedSecret[]): void {
  for (const { path, from } of exposed) {
    const rotator = detached.find((each) => from.some((place) => isWithin(place, each.path)));
    if (!rotator) continue;
    throw new LockkeeperError(
      "live-state",
      `this would remove the rotator ${rotator.path} and store its credential as plain text at ${path}; ` +
        "edit the definition and not the opened values, or pass --force",
    );
  }
}

function isWithin(path: string, parent: string): boolean {
  return path.startsWith(`${parent}.`) || path.startsWith(`${parent}[`);
}

/** The states that a save replaces by its own. `rotators` are in the order of the definition. */
function restatedPaths(definition: Definition, ledger: Ledger, rotators: readonly RotatorRecord[]): Path[] {
  return definition.rotators.flatMap(({ statePath }, index): Path[] => {
    const after = rotators[index] as RotatorRecord;
    const before = ledger.rotators.get(after.id);
    return before && !after.managed && !sameState(stateOf(before), stateOf(after)) ? [statePath] : [];
  });
}

async function droppedAddresses(
  ports: ReviewPorts,
  former: Definition | undefined,
  definition: Definition,
): Promise<ProviderAddress[]> {
  const session = Session.ofStore(ports, "reveal");
  try {
    const before = former ? await providerAddresses(ports, session, former) : [];
    return before.length > 0 ? otherAddresses(before, await providerAddresses(ports, session, definition)) : [];
  } catch (error) {
    // This may be the edit that drops the import at fault.
    if (isLockkeeperError(error, "limit") || isLockkeeperError(error, "corrupt")) return [];
    throw error;
  }
}
