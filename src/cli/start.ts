// The entry of the bundle with every command.
import { root } from "./commands/index.js";
import { main } from "./main.js";
import { Session } from "./session.js";

void main(root, Session, process.argv.slice(2));
