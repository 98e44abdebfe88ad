import type { Evaluated, OpenOptions, PublishReport, Source } from "../api/environments.js";
import type { Lockkeeper } from "../api/lockkeeper.js";
import type { PublishOutcome } from "../api/rotation.js";
import { changedSinceGranted, withGrant } from "../changes/requests/grants.js";
import { checkEnvironment, explainValue, openEnvironment, readDefinition } from "../environments/open.js";
import type { Changed } from "../environments/save.js";
import type { Workspace } from "../environments/workspace.js";
import { visibleError, visibleTo } from "./visibility.js";

type UseCase<Arguments extends unknown[], Result> = (workspace: Workspace, ...rest: Arguments) => Promise<Result>;

type Managing = typeof import("./managing.js");
let managing: Promise<Managing> | undefined;

/** A use case that is loaded at its first call. */
export function later<Name extends keyof Managing>(name: Name): Managing[Name] {
  const call = async (...given: unknown[]): Promise<unknown> => {
    managing ??= import("./managing.js");
    return ((await managing)[name] as (...given: unknown[]) => Promise<unknown>)(...given);
  };
  return call as Managing[Name];
}

const leases = (): Promise<typeof import("../environments/leases/manage.js")> =>
  import("../environments/leases/manage.js");

/** Binds a use case that can speak of other environments than the one that was named. */
const reportingFor =
  (workspace: Workspace) =>
  <Arguments extends unknown[], Result>(useCase: UseCase<Arguments, Result>) =>
  async (...rest: Arguments): Promise<Result> => {
    try {
      return visibleTo(workspace.caller, await useCase(workspace, ...rest));
    } catch (error) {
      throw visibleError(workspace.caller, error);
    }
  };

/** Binds a use case that a granted request to open allows. */
const openingFor =
  (workspace: Workspace) =>
  <From extends Source, Arguments extends unknown[], Result>(useCase: UseCase<[From, ...Arguments], Result>) =>
  (source: From, ...rest: Arguments): Promise<Result> =>
    withGrant(workspace, source, (ports) => useCase(ports, source, ...rest));

/** The part of the interface that `run` and `open` use. Their bundle holds what this reaches, and no other use case. */
export function bindOpening(
  workspace: Workspace,
): Pick<Lockkeeper, "read" | "open" | "changedSince" | "renewLease" | "revokeLeases"> {
  const reporting = reportingFor(workspace);
  const openDraft: typeof import("../changes/requests/draft.js").openDraft = async (...given) =>
    (await import("../changes/requests/draft.js")).openDraft(...given);
  return {
    read: async (...rest) => readDefinition(workspace, ...rest),
    open: (source: Source, options: OpenOptions = {}): Promise<Evaluated> =>
      options.draft === undefined
        ? openingFor(workspace)(openEnvironment)(source, options)
        : reporting(openDraft)(source, options.draft, options),
    changedSince: async (...rest) => changedSinceGranted(workspace, ...rest),
    renewLease: reporting(async (ports, id: string) => (await leases()).renewLease(ports, id)),
    revokeLeases: async (...rest) => (await leases()).revokeLeases(workspace, ...rest),
  };
}

/** The interface over a workspace, with its caller's rights. It is cheap, so a server makes one for each request. */
export function bindUseCases(workspace: Workspace): Omit<Lockkeeper, "close"> {
  const bind =
    <Arguments extends unknown[], Result>(useCase: UseCase<Arguments, Result>) =>
    async (...rest: Arguments): Promise<Result> =>
      useCase(workspace, ...rest);
  const reporting = reportingFor(workspace);
  const propagating = <Arguments extends unknown[], Result>(
    edit: UseCase<Arguments, Changed<Result>>,
  ): ((...rest: Arguments) => Promise<Result & PublishReport>) =>
    reporting(async (ports, ...rest: Arguments) => {
      const { environment, result, unaffected } = await edit(ports, ...rest);
      return { ...result, published: await later("propagateEdit")(ports, environment, unaffected) };
    });
  const opening = openingFor(workspace);

  const webhooks = (): Promise<typeof import("../notifications/webhooks.js")> => import("../notifications/webhooks.js");
  const issuer = (): Promise<typeof import("../environments/issuer-admin.js")> =>
    import("../environments/issuer-admin.js");
  return {
    ...bindOpening(workspace),
    whoami: async (): Promise<{ name: string; organization: string; limited?: true }> => ({
      name: workspace.caller.name,
      organization: workspace.organization,
      ...(workspace.caller.reads?.every((pattern) => pattern !== "*" && pattern !== "*/*") && { limited: true }),
    }),
    list: bind(later("listEnvironments")),
    describe: bind(later("describeEnvironment")),
    create: propagating(later("createEnvironment")),
    remove: reporting(async (ports, environment: string, options?: { force?: boolean }) => {
      const published: PublishOutcome[] = [];
      for (const importer of await later("removeEnvironment")(ports, environment, options))
        published.push(...(await later("propagateEdit")(ports, importer)));
      return { published };
    }),
    clone: propagating(later("cloneEnvironment")),
    save: propagating(later("saveDefinition")),
    set: propagating(later("setValues")),
    unset: propagating(later("unsetValue")),
    publicKey: bind(later("publicKey")),
    exportDefinition: bind(later("exportDefinition")),
    check: opening(checkEnvironment),
    explain: opening(explainValue),
    history: bind(later("history")),
    rollback: propagating(later("rollBack")),
    retract: propagating(later("retract")),
    versionTags: bind(later("versionTags")),
    setVersionTag: propagating(later("setVersionTag")),
    removeVersionTag: propagating(later("removeVersionTag")),
    setTags: bind(later("setTags")),
    configure: bind(later("configure")),
    referrers: bind(later("listReferrers")),
    apply: reporting(later("apply")),
    previewApply: reporting(async (ports, ...rest: Parameters<Lockkeeper["previewApply"]>) =>
      (await import("../changes/preview/preview.js")).previewApply(ports, ...rest),
    ),
    reviewRules: bind(later("listReviewRules")),
    setReviewRule: reporting(later("setReviewRule")),
    propose: reporting(later("propose")),
    requestToOpen: bind(later("requestToOpen")),
    requests: reporting(later("listRequests")),
    request: reporting(later("showRequest")),
    approveRequest: reporting(later("approveRequest")),
    rejectRequest: reporting(async (ports, ...rest: Parameters<Lockkeeper["rejectRequest"]>) => {
      const request = await later("rejectRequest")(ports, ...rest);
      if (request.kind === "open") await (await leases()).endGrantedLeases(ports, request.id);
      return request;
    }),
    rotate: reporting(later("rotate")),
    dryRun: reporting(later("dryRun")),
    adopt: reporting(later("adopt")),
    approve: reporting(later("approve")),
    rotations: reporting(later("pastRuns")),
    schedules: reporting(later("listSchedules")),
    createSchedule: bind(later("createSchedule")),
    updateSchedule: reporting(later("updateSchedule")),
    removeSchedule: bind(later("removeSchedule")),
    webhooks: async (...rest) => (await webhooks()).listWebhooks(workspace, ...rest),
    createWebhook: async (...rest) => (await webhooks()).createWebhook(workspace, ...rest),
    updateWebhook: async (...rest) => (await webhooks()).updateWebhook(workspace, ...rest),
    removeWebhook: async (...rest) => (await webhooks()).removeWebhook(workspace, ...rest),
    pingWebhook: async (...rest) => (await webhooks()).pingWebhook(workspace, ...rest),
    webhookDeliveries: async (...rest) => (await webhooks()).listDeliveries(workspace, ...rest),
    issuer: async () => (await issuer()).issuerStatus(workspace),
    setIssuer: async (...rest) => (await issuer()).setIssuer(workspace, ...rest),
    rotateIssuer: async (...rest) => (await issuer()).rotateIssuer(workspace, ...rest),
    issuerDocuments: async () => (await issuer()).issuerDocuments(workspace),
    recordIssuerCheck: bind(later("recordIssuerCheck")),
    trustPolicies: async (...rest) => (await issuer()).trustPolicies(workspace, ...rest),
    leases: async (...rest) => (await leases()).listLeases(workspace, ...rest),
    status: reporting(later("status")),
    overview: reporting(later("overview")),
    resume: reporting(later("resume")),
    audit: bind(later("readAudit")),
    exportAudit: bind(later("exportAudit")),
    verifyAudit: bind(later("verifyAudit")),
    report: bind(later("secretsReport")),
    prune: bind(later("pruneWithRequests")),
  };
}
