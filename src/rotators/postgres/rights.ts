// The obstacles that show in what `readRoles` has read.
import { formatDuration } from "../../common/duration.js";
import { timestamp } from "../../common/time.js";
import { blocker, type Finding, warning } from "../../contract/finding.js";
import { addressText } from "../server.js";
import { CLEARTEXT_FIX, maySendCleartext } from "./client.js";
import { addressesOf, type PostgresStep, sendsPlainPassword } from "./inputs.js";
import type { Role, Roles } from "./roles.js";
import { identifier } from "./sql.js";

/** Why no password could be written here, or not safely. */
export function serverObstacles(step: PostgresStep, { server }: Roles): Finding[] {
  const { database } = step.inputs;
  const manager = identifier(database.managingUser.username);
  const where = `PostgreSQL at ${addressText(database)}`;
  const found = plainPasswordObstacles(step);
  if (server.isStandby) {
    found.push(
      blocker(`${where} is a read-only standby`, "name the primary in database, and this one in database.verifyAt"),
    );
  } else if (server.readOnly) {
    const fix = `ALTER ROLE ${manager} SET default_transaction_read_only = off;`;
    found.push(blocker(`${where} is read-only for the manager`, fix));
  }
  if (server.needsRdsPassword) {
    found.push(
      blocker(
        "rds.restrict_password_commands keeps the manager from changing passwords",
        `GRANT rds_password TO ${manager};`,
      ),
    );
  }
  if (sendsPlainPassword(database) && server.logsStatements) {
    const fix = `ALTER ROLE ${manager} SET log_statement = 'none';`;
    found.push(blocker("log_statement would put the plain password in the server's log", fix));
  }
  return found;
}

export function plainPasswordObstacles(step: PostgresStep): Finding[] {
  if (!sendsPlainPassword(step.inputs.database) || maySendCleartext(step, addressesOf(step)[0])) return [];
  return [blocker("ALTER ROLE would carry the password in the clear", CLEARTEXT_FIX)];
}

/** Why the manager could not change the password of `role`. */
export function missingRights(step: PostgresStep, roles: Roles, role: Role): Finding[] {
  if (roles.manager.isSuperuser) return [];
  const user = identifier(role.name);
  if (role.isSuperuser || (role.replicates && !roles.needsAdminOption)) {
    return [blocker(`only a superuser may change ${user}`, `ALTER ROLE ${user} NOSUPERUSER NOREPLICATION;`)];
  }
  const manager = identifier(step.inputs.database.managingUser.username);
  const found = lacksCreateRole(step, roles);
  if (roles.needsAdminOption && !role.managerIsAdmin) {
    found.push(blocker(`the manager ${manager} lacks the ADMIN option on ${user}`, grantAdmin(step, role.name)));
  }
  return found;
}

export function lacksCreateRole({ inputs }: PostgresStep, roles: Roles): Finding[] {
  if (roles.manager.isSuperuser || roles.manager.createsRoles) return [];
  const manager = identifier(inputs.database.managingUser.username);
  return [blocker(`the manager ${manager} lacks CREATEROLE`, `ALTER ROLE ${manager} CREATEROLE;`)];
}

export function grantAdmin({ inputs }: PostgresStep, username: string): string {
  const manager = identifier(inputs.database.managingUser.username);
  return `GRANT ${identifier(username)} TO ${manager} WITH ADMIN TRUE, INHERIT FALSE, SET FALSE;`;
}

/** Why no password of `role` would work. */
export function loginObstacles({ inputs }: PostgresStep, role: Role): Finding[] {
  const user = identifier(role.name);
  const database = identifier(inputs.database.database);
  const checks: [boolean | null, string, string][] = [
    [!role.canLogin, `${user} may not log in`, `ALTER ROLE ${user} LOGIN;`],
    [role.expired, `every password of ${user} has expired`, `ALTER ROLE ${user} VALID UNTIL 'infinity';`],
    [!role.canConnect, `${user} may not connect to ${database}`, `GRANT CONNECT ON DATABASE ${database} TO ${user};`],
    [role.connectionLimit === 0, `${user} has a connection limit of 0`, `ALTER ROLE ${user} CONNECTION LIMIT -1;`],
    [role.usesIam, `${user} has the role rds_iam, so RDS takes no password from it`, `REVOKE rds_iam FROM ${user};`],
  ];
  return checks.filter(([applies]) => applies).map(([, message, fix]) => blocker(message, fix));
}

/** A new password does not move VALID UNTIL, which is somebody's decision about the role. */
export function expiryAhead({ lifetime }: PostgresStep, { server }: Roles, role: Role): Finding[] {
  const { validUntil } = role;
  if (role.expired || validUntil === null || !Number.isFinite(validUntil)) return [];
  if (lifetime !== undefined && validUntil > server.now + lifetime) return [];
  const user = identifier(role.name);
  const expires = `every password of ${user} expires at ${timestamp(validUntil)}`;
  const fix = `ALTER ROLE ${user} VALID UNTIL 'infinity';`;
  if (lifetime === undefined) return [warning(expires, fix)];
  return [blocker(`${expires}, and the next one must work for ${formatDuration(lifetime)}`, fix)];
}
