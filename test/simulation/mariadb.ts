// `pair` and `dual` once more, as the whole of src/rotators/mysql on the server of mariadb-server.ts.
import crypto from "node:crypto";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";
import { defineRotator } from "../../src/contract/define-rotator.js";
import type { Rotator } from "../../src/contract/plugin.js";
import { mysql } from "../../src/rotators/mysql/index.js";
import { fakeSocket } from "./mariadb-server.js";
import { rotators, shared } from "./rotators.js";
import { time } from "./time.js";
import { withInputs } from "./two-users.js";
import { newPassword } from "./world.js";

/** For the rest of this process's life. */
export function playOnMariadb() {
  Object.assign(net, { connect: fakeSocket });
  // The rotator draws the passwords that nobody keeps.
  Object.assign(crypto, { randomInt: (limit: number) => time.bytes.below(limit) });
  syncBuiltinESMExports();
  Object.assign(rotators, { pair: onMariadb("pair"), dual: onMariadb("dual") });
}

function onMariadb(kind: "pair" | "dual"): Rotator {
  const real = mysql.steps!({})!;
  const steps = withInputs(
    {
      ...real,
      // The world follows only the passwords that it has drawn.
      prepare: async (step) => ({ ...((await real.prepare(step)) as object), password: newPassword(kind) }),
    },
    ({ host, users, manager }) => ({
      database: {
        host,
        port: 3306,
        database: "app",
        ssl: false,
        managingUser: manager === undefined ? undefined : { username: "manager", password: manager },
      },
      rotateUsers: { username1: users?.[0], username2: users?.[1] },
    }),
  );
  const own = defineRotator<any, any>({ ...shared(kind), ...steps, check: undefined });
  // Who signs in is told as for the other shapes.
  const standIn = rotators[kind];
  return { ...own, steps: (given) => ({ ...own.steps!(given)!, usage: standIn.steps!(given)!.usage }) };
}
