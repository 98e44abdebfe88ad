// The rules for the steps that concern whole accounts. Each passes for a rotator that does not offer its step.
import { isLockkeeperError } from "../common/errors.js";
import type { Json, JsonObject } from "../common/json.js";
import { isBlocker } from "../contract/finding.js";
import { reveal } from "../contract/marked.js";
import type { Step, Survey } from "../contract/steps.js";
import { demand, type Rules, succeeds } from "./check.js";
import { withoutRotateOnly } from "./plugin-rules.js";
import { type Rehearsal, same } from "./rehearsal.js";

export const ACCOUNT_RULES: Rules<Rehearsal> = {
  async "accountsOf and nextAccounts name claimed accounts, and agree"(rehearsal: Rehearsal): Promise<void> {
    const { steps, target } = rehearsal;
    if (!steps.accountsOf && !steps.nextAccounts) return;
    const inputs = reveal<JsonObject>(withoutRotateOnly(target.inputs, target.rotator.schemas.inputs));
    const claims = steps.claims?.(inputs) ?? [];
    const areClaimed = (names: string[]): boolean => names.length > 0 && names.every((name) => claims.includes(name));
    for (let turn = 0; turn < 3; turn++) {
      const foretold = steps.nextAccounts?.(inputs, rehearsal.state.current) ?? claims;
      demand(areClaimed(foretold), "nextAccounts names no account, or one that is not in claims");
      await rehearsal.rotate();
      const opened = steps.accountsOf?.(inputs, rehearsal.state.current as Json) ?? claims;
      demand(areClaimed(opened), "accountsOf names no account, or one that is not in claims");
      demand(
        same(opened.toSorted(), foretold.toSorted()),
        "a credential went to other accounts than nextAccounts named",
      );
    }
  },

  async "survey changes nothing, and sees a write that the store has forgotten"(rehearsal: Rehearsal): Promise<void> {
    const { steps } = rehearsal;
    if (!steps.survey) return;
    const survey = async (): Promise<Survey> => (await steps.survey?.(rehearsal.step())) ?? {};
    const unused = await survey();
    demand(!unused.fence, "survey reports a fence on an account that was never written to");
    await rehearsal.rotate(2);
    await rehearsal.demandNoChange("survey", survey);
    const before = await survey();
    demand(!before.hasOthers, "survey takes current or previous for another credential");
    const { fence: issued } = rehearsal.step();
    demand((before.fence ?? 0) < issued, "survey reports a fence that no write has had");
    // As after a restore: the target has a credential that the state does not.
    await rehearsal.apply(await rehearsal.prepare());
    const after = await survey();
    demand(unused.fence === undefined || (after.fence ?? 0) > issued, "survey misses the fence of the last write");
    demand(after.hasOthers !== false, "survey misses a credential that is neither current nor previous");
  },

  async "checkAccess changes nothing, and passes where a rotation would"(rehearsal: Rehearsal): Promise<void> {
    const { steps } = rehearsal;
    if (!steps.checkAccess) return;
    for (let turn = 0; turn < 2; turn++) {
      await rehearsal.rotate();
      await rehearsal.demandNoChange("checkAccess", async () => {
        demand(
          await succeeds(() => steps.checkAccess?.(rehearsal.step())),
          "checkAccess refuses a target that rotates",
        );
      });
    }
  },

  async "retireOthers ends all but current and previous, and can be repeated"(rehearsal: Rehearsal): Promise<void> {
    const { steps } = rehearsal;
    if (!steps.retireOthers) return;
    const retireOthers = async (): Promise<void> => {
      await steps.retireOthers?.(rehearsal.step());
      await rehearsal.demandAlive(rehearsal.state.current, "retireOthers ended the current credential");
      await rehearsal.demandAlive(rehearsal.state.previous, "retireOthers ended the previous credential");
    };
    await rehearsal.rotate(2);
    await retireOthers();
    const { current, previous } = rehearsal.state;
    const forgotten = await rehearsal.apply(await rehearsal.prepare());
    // A restored state may name a previous credential that the forgotten one has overwritten.
    await steps.retireOthers(rehearsal.step());
    await rehearsal.demandSettles(
      forgotten,
      "ended",
      "a credential that the state has forgotten survives retireOthers",
    );
    rehearsal.state = { current };
    await retireOthers();
    await rehearsal.demandSettles(previous, "ended", "a credential that has left the state survives retireOthers");
    await retireOthers();
    demand(!(await steps.survey?.(rehearsal.step()))?.hasOthers, "survey finds another credential after retireOthers");
    await rehearsal.commit(await rehearsal.apply(await rehearsal.prepare({ firstUse: false })));
    rehearsal.state = { current: rehearsal.state.current };
    await retireOthers();
    await rehearsal.demandSettles(current, "ended", "a credential that has left the state survives retireOthers");
  },

  async "where survey refuses another store, so do the dry run and every write"(rehearsal: Rehearsal): Promise<void> {
    const { steps } = rehearsal;
    if (!steps.survey) return;
    await rehearsal.rotate(2);
    const plan = await rehearsal.prepare();
    const { previous } = rehearsal.state;
    const other = (): Step => rehearsal.step({ store: "another-store", previous: undefined, force: true });
    try {
      await steps.survey(other());
      return;
    } catch (error) {
      demand(isLockkeeperError(error, "target-refused"), "survey fails for another store, and not with TargetRefused");
    }
    const findings = await steps.inspect?.(other());
    demand(findings?.some(isBlocker) ?? true, "inspect does not report that another store manages the account");
    const writes = {
      apply: (): unknown => steps.apply(other(), plan),
      abandon: (): unknown => steps.abandon?.(other(), plan),
      retire: (): unknown => steps.retire?.(other(), previous as Json),
      retireOthers: (): unknown => steps.retireOthers?.(other()),
    };
    for (const [name, write] of Object.entries(writes)) {
      await rehearsal.demandNoChange(`another store's ${name}`, () => succeeds(write));
    }
    demand(await succeeds(() => rehearsal.rotate()), "another store's attempts have locked the first one out");
  },
};
