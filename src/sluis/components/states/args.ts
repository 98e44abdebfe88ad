import { defaultTableName, MODULES, type Module } from "../../facts/index.js";
import { type ModuleSet, moduleSetRule, tableNamesRule } from "../../policy/args.js";
import { checkArgs, type Infer, is, type Refusals, type Rule } from "../args/index.js";

const stateGrantFields = {
  /** Each table's ARN by module. */
  tables: is.required(is.keyedBy(MODULES, is.tableArn)),
  /** Each table's name by module. @default the user's own `tableNames` */
  tableNames: tableNamesRule,
  /** The tables' customer-managed key. @default none */
  keyArn: is.keyArn,
};
/** What a role needs to know of the tables: the result of `States.grant()`. */
export interface StateGrant extends Infer<typeof stateGrantFields> {}

export const stateGrantRule: Rule<StateGrant> = is.obtained(
  "the result of states.grant()",
  is.objectOf<StateGrant>(stateGrantFields),
);

const statesFields = {
  /** The installation's name, and any table names that are not the default. */
  modules: is.required(moduleSetRule),
  /** The modules that get a table. @default all seven */
  only: is.list(is.oneOf(MODULES), { nonEmpty: true, unique: true }),
  /** A customer-managed key for every table. @default the AWS-owned key */
  keyArn: is.keyArn,
  /** Tags of every table. @default none */
  tags: is.tags,
};
export interface StatesArgs extends Infer<typeof statesFields> {}

const rule = is.objectOf<StatesArgs>(statesFields);

export function checkStatesArgs(name: string, given: StatesArgs): StatesArgs {
  return checkArgs(`States "${name}"`, given, rule, ({ modules }, refusals) => {
    checkDistinctTables(refusals, "modules.tables", modules?.instance, modules?.tables);
  });
}

/** Every module's table name. */
export function tableNamesOf({ instance, tables }: ModuleSet): Record<Module, string> {
  const names = MODULES.map((module) => [module, tables?.[module] ?? defaultTableName(instance, module)]);
  return Object.fromEntries(names) as Record<Module, string>;
}

/**
 * The table names that a component's documents use: its own `tableNames`, then the grant's. Refuses a grant that lacks
 * one of the `needed` tables, and a name that is not the granted table's.
 */
export function resolveTableNames(
  refusals: Refusals,
  args: { instance?: string; state?: StateGrant; tableNames?: ModuleSet["tables"] },
  needed: readonly Module[],
): ModuleSet["tables"] {
  const { instance, state, tableNames } = args;
  for (const module of MODULES) {
    const [own, granted] = [tableNames?.[module], state?.tableNames?.[module]];
    if (own && granted && own !== granted) {
      refusals.add(
        `tableNames.${module}`,
        `is "${own}", but the granted table is "${granted}"`,
        "leave tableNames out",
      );
    }
    if (state?.tables && needed.includes(module) && state.tables[module] === undefined) {
      refusals.add(`state.tables.${module}`, "is missing", `add ${module} to the only argument of States`);
    }
  }
  const tables = { ...state?.tableNames, ...tableNames };
  checkDistinctTables(refusals, "tableNames", instance, tables);
  return tables;
}

export function checkDistinctTables(
  refusals: Refusals,
  path: string,
  instance: string | undefined,
  tables: ModuleSet["tables"],
): void {
  const names = tableNamesOf({ instance: instance ?? "", tables });
  for (const module of MODULES) {
    const other = MODULES.find((each) => each !== module && names[each] === tables?.[module]);
    if (other && (tables?.[other] === undefined || MODULES.indexOf(other) < MODULES.indexOf(module))) {
      refusals.add(`${path}.${module}`, `is also the table of ${other}`, "give each module a table of its own");
    }
  }
}
