// Who can touch what.
import { remembered } from "../../common/lists.js";
import { AREAS, blobFolder, GENERATED, MODULES, type Module, parameterArn } from "../facts/index.js";
import { type Access, ANY, anyOf, type Mode, Probe, reach, send, signing } from "./checks/access.js";
import { Inquiry } from "./checks/inquiry.js";
import { nearest } from "./checks/offenders.js";
import type { Estate } from "./estate/estate.js";
import type { Installation } from "./estate/installations.js";
import type { Caller } from "./estate/roles.js";
import { type Route, searchOf } from "./paths/search.js";

/** `part`: only items that a policy names one by one. `path`: only as another principal, or by changing a policy. */
export type Extent = "yes" | "part" | "path" | "no" | "unknown";
export type Cell = Record<Mode, Extent>;

export interface MatrixRow {
  group: string;
  name: string;
  /** In the order of the matrix's roles. */
  cells: Cell[];
}

export interface Matrix {
  /** The installation's roles, then its operators, then whoever else gets to anything in it. */
  roles: string[];
  /** Those of them that are operators, or are meant to become one or a reader. */
  exceptions: string[];
  rows: MatrixRow[];
}

/** The groups of rows that have one row for each module. */
export const MODULE_GROUPS = ["Tables", "Parameters", "Blobs"] as const;
export const ROW = { backups: "backups", queue: "audit queue", records: "audit records", key: "signing key" } as const;

type Subject = [group: string, name: string, accesses: (probe: Probe, mode: Mode) => Access[]];

export function matrixOf(estate: Estate, site: Installation): Matrix {
  const search = searchOf(estate);
  const subjects = subjectsOf(site);
  const inquiry = (accesses: (probe: Probe) => Access[]): Inquiry =>
    new Inquiry(estate, (caller) => accesses(new Probe(estate, site, caller)));
  const anything = inquiry((probe) =>
    subjects.flatMap(([, , accesses]) => [...accesses(probe, "read"), ...accesses(probe, "write")]),
  );
  const own: Caller[] = site.roles.filter(({ kind }) => kind !== "scheduler");
  const isException = (caller: Caller): boolean =>
    estate.operators.has(caller) || search.reach(caller).gates.length > 0;
  const concerning = new Map<readonly Route[], boolean>();
  const concerned = new Map<Caller, boolean>();
  const leadsIn = (routes: readonly Route[]): boolean =>
    remembered(concerning, routes, () =>
      routes.some(({ to }) => remembered(concerned, to, () => anything.concerns(to))),
    );
  const others = estate.principals.filter((each) => {
    const { all } = search.reach(each);
    return !own.includes(each) && (leadsIn(all.own) || leadsIn(all.shared));
  });
  const callers = [...own, ...others.filter(isException), ...others.filter((each) => !isException(each))];

  const rows = subjects.map(([group, name, accesses]) => {
    const [read, write] = (["read", "write"] as const).map((mode) => {
      const asked = inquiry((probe) => accesses(probe, mode));
      return callers.map((caller): Extent => {
        const held = asked.of(caller).filter(({ truth, rewrites }) => truth === true && !rewrites);
        if (held.length > 0) {
          const whole = { what: name, ways: held.flatMap(({ access }) => access.ways.slice(0, 1)) };
          return name === ROW.records || reach(estate, caller, whole).truth === true ? "yes" : "part";
        }
        const [holding, route] = nearest(asked, search.reach(caller).all) ?? [];
        return !holding ? "no" : holding.truth === true && route?.truth === true ? "path" : "unknown";
      });
    }) as [Extent[], Extent[]];
    return { group, name, cells: read.map((extent, column) => ({ read: extent, write: write[column] as Extent })) };
  });
  const isShown = (_: unknown, column: number): boolean =>
    column < own.length ||
    rows.some(({ cells }) => Object.values(cells[column] as Cell).some((extent) => extent !== "no"));
  const shown = callers.filter(isShown);
  return {
    roles: shown.map(({ name }) => name),
    exceptions: shown.filter(isException).map(({ name }) => name),
    rows: rows.map((row) => ({ ...row, cells: row.cells.filter(isShown) })),
  };
}

function subjectsOf(site: Installation): Subject[] {
  const { tables, blobRoot, archiveRoot, auditQueueArn, auditRoots } = site;
  const modules = MODULES.filter((module) => tables[module] ?? Object.keys(tables).length === 0);
  const [TABLES, PARAMETERS, BLOBS] = MODULE_GROUPS;
  const perModule = (group: string, of: (module: Module, probe: Probe, mode: Mode) => Access[]): Subject[] =>
    modules.map((module) => [group, module, (probe, mode) => of(module, probe, mode)]);
  const guarded = (present: unknown, name: string, accesses: Subject[2]): Subject[] =>
    present ? [["Guarded", name, accesses]] : [];
  const secret =
    (address: string): Subject[2] =>
    (probe, mode) => [probe.secret(mode, parameterArn(site, address), "")];
  return [
    ...guarded(true, "recovery password", secret(GENERATED.recoveryPassword)),
    ...guarded(archiveRoot, "restore identity", secret(GENERATED.restoreIdentity)),
    ...guarded(Object.keys(tables).length, "maintenance flag", (probe, mode) =>
      mode === "write" ? Object.values(tables).map((arn) => probe.maintenanceFlag(arn, "")) : [],
    ),
    ...guarded(signing(site).ways.length, ROW.key, (_, mode) => (mode === "read" ? [signing(site)] : [])),
    ...guarded(archiveRoot, ROW.backups, (probe, mode) => [probe.objects(mode, archiveRoot as string, "")]),
    ...guarded(auditQueueArn, ROW.queue, (_, mode) => [
      mode === "write" ? send(auditQueueArn as string) : anyOf("", ["sqs:ReceiveMessage"], [auditQueueArn ?? ANY]),
    ]),
    ...guarded(auditRoots.length, ROW.records, (probe, mode) =>
      auditRoots.map((root) => probe.objects(mode, `${root}records/`, "")),
    ),
    ...(Object.keys(tables).length > 0
      ? perModule(TABLES, (module, probe, mode) => [probe.table(mode, tables[module] as string, "")])
      : []),
    ...perModule(PARAMETERS, (module, probe, mode) =>
      AREAS.map((area) => probe.parameters(mode, parameterArn(site, `${area}/${module}/`), "")),
    ),
    ...(blobRoot
      ? perModule(BLOBS, (module, probe, mode) => [probe.objects(mode, blobRoot + blobFolder(module), "")])
      : []),
  ];
}
