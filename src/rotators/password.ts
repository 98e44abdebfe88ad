import { defineRotator } from "../contract/define-rotator.js";
import { type Marked, reveal } from "../contract/marked.js";
import type { Rotator } from "../contract/plugin.js";
import type { SchemaObject } from "../contract/schema.js";
import { type Step, TargetRefused } from "../contract/steps.js";
import { generatedSecret } from "./generated.js";
import { DIGITS, draw, LOWER, shuffled, UPPER } from "./random.js";

const DEFAULT_LENGTH = 16;
const MAX_LENGTH = 100;
const SPECIAL = "!@#$%&*()-_=+[]{}<>:?";
const CLASSES = [
  { name: "lower", minimum: "minLower", characters: LOWER, title: "lower-case letters" },
  { name: "upper", minimum: "minUpper", characters: UPPER, title: "capitals" },
  { name: "numeric", minimum: "minNumeric", characters: DIGITS, title: "digits" },
  { name: "special", minimum: "minSpecial", characters: SPECIAL, title: "special characters" },
] as const;

type CharacterClass = (typeof CLASSES)[number];
type Inputs = { length?: number; overrideSpecial?: string } & Partial<
  Record<CharacterClass["name"], boolean> & Record<CharacterClass["minimum"], number>
>;

const generator: Rotator = defineRotator<Inputs, string>({
  ...generatedSecret,
  description: "A random password that is not tied to any service.",
  example: `values:
  sessionKey:
    fn::rotate::password:
      inputs:
        length: 32
        special: false
  environmentVariables:
    SESSION_KEY: \${sessionKey.current}
`,
  inputs: {
    type: "object",
    properties: {
      length: {
        type: "integer",
        minimum: 8,
        maximum: MAX_LENGTH,
        default: DEFAULT_LENGTH,
        description: "How many characters.",
      },
      ...Object.fromEntries(CLASSES.flatMap(classInputs)),
      overrideSpecial: { type: "string", default: SPECIAL, description: "The special characters to draw from." },
    },
    additionalProperties: false,
  },
  // An absent length may be one that is not known yet.
  check: (inputs: Inputs): string[] => faults(inputs, inputs.length ?? MAX_LENGTH),
  prepare({ inputs }: Step<Inputs, string>): string {
    const length = inputs.length ?? DEFAULT_LENGTH;
    const [fault] = faults(inputs, length);
    if (fault) throw new TargetRefused(fault);
    const required = CLASSES.flatMap((kind) => draw(alphabet(inputs, kind), inputs[kind.minimum] ?? 0));
    const allowed = [...new Set(CLASSES.flatMap((kind) => alphabet(inputs, kind)))];
    return shuffled([...required, ...draw(allowed, length - required.length)]).join("");
  },
});

export const password: Rotator = {
  ...generator,
  alphabet: (inputs: Marked): string => alphabet(reveal<Inputs>(inputs), CLASSES[3]).join(""),
};

function classInputs({ name, minimum, title }: CharacterClass): [string, SchemaObject][] {
  return [
    [name, { type: "boolean", default: true, description: `Use ${title}.` }],
    [minimum, { type: "integer", minimum: 0, default: 0, description: `The fewest ${title}.` }],
  ];
}

function alphabet(inputs: Inputs, { name, characters }: CharacterClass): string[] {
  if (inputs[name] === false) return [];
  return [...new Set((name === "special" && inputs.overrideSpecial) || characters)];
}

function faults(inputs: Inputs, length: number): string[] {
  const found = CLASSES.filter(({ name, minimum }) => inputs[name] === false && inputs[minimum]).map(
    ({ name, minimum }) => `${minimum} must be 0 when ${name} is false`,
  );
  if (CLASSES.every(({ name }) => inputs[name] === false)) {
    found.push("at least one of lower, upper, numeric and special must be true");
  }
  const required = CLASSES.reduce((sum, { minimum }) => sum + (inputs[minimum] ?? 0), 0);
  if (required > length) found.push(`the minimums add up to ${required}, which is more than length; raise length`);
  return found;
}
