// The principals that the stacks only name: in the policies of resources, and in the trust of roles.
import { ROLES, roleArn } from "../../facts/index.js";
import { PRINCIPAL } from "../../policy/key-guards.js";
import { BLANK } from "../iam/blanks.js";
import { accountNamedBy, accountOf, isUser } from "../iam/evaluate.js";
import { type Rule, valuesFor } from "../iam/policy.js";
import { matchesWildcards } from "../iam/wildcards.js";
import type { NamedGuard } from "./guards.js";
import { anyRoleArn, type Caller, EVERYTHING } from "./roles.js";

const NO_ACCOUNT = "000000000000";
const SOURCE_KEYS = ["aws:SourceArn", "aws:SourceAccount", "aws:SourceOwner", "aws:SourceOrgID"];
/** Keys with which a statement for `*` picks a circle of callers, and what to call it. */
const CIRCLES = {
  "aws:PrincipalOrgID": "any account of the organisation",
  "aws:PrincipalOrgPaths": "any account under",
  "aws:SourceVpce": "anyone behind the endpoint",
  "aws:SourceVpc": "anyone in the network",
};
const ACCOUNT_KEYS = ["aws:PrincipalAccount", "kms:CallerAccount"];

/** Issuers that give anyone a token, with the claims that say whose it is. */
const SHARED_ISSUERS: [issuer: RegExp, claims: RegExp][] = [
  [/token\.actions\.githubusercontent\.com$/, /:(sub|repository(_owner)?(_id)?|job_workflow_ref)$/],
  [/(gitlab\.com|app\.terraform\.io|agent\.buildkite\.com)$/, /:(sub|(project|namespace)_(id|path))$/],
  [/(api\.pulumi\.com\/oidc|cognito-identity\.amazonaws\.com|accounts\.google\.com)$/, /:(sub|o?aud)$/],
  [/(graph\.facebook\.com|www\.amazon\.com)$/, /:(app_id|id|user_id)$/],
];

/** A key's policy names sluis's roles, the external readers and the users of a rotation store before they exist. */
const FORESEEN = RegExp(`-(${[...ROLES, "rotation", "http"].join("|")})$`);

/** A stranger with an AWS account of their own. */
export const ANYONE: Caller = guest("anyone", "public", roleArn(NO_ACCOUNT, "anyone"), {
  ...Object.fromEntries(Object.keys(CIRCLES).map((key) => [key, []])),
});

/** `held` has the ARNs of the principals that are known better. */
export function guestsOf(guards: readonly NamedGuard[], held: ReadonlySet<string>): Caller[] {
  const named = guards.flatMap((guard) => guard.policy.rules.flatMap((rule) => guestsIn(rule, guard)));
  // Two tokens of one name may differ in their other claims, and so in the roles that they open.
  const guests = new Map([ANYONE, ...named].map((each) => [JSON.stringify([each.name, each.context]), each]));
  return [...guests.values()].filter(({ arn }) => !held.has(arn)).sort((a, b) => a.name.localeCompare(b.name));
}

/** Those for whom one statement is written. */
export function guestsIn(rule: Rule, guard: NamedGuard): Caller[] {
  if (rule.effect === "Deny" || rule.notPrincipal) return [];
  const { AWS = [], Service = [], Federated = [] } = rule.principals ?? {};
  const isOpen = AWS.includes("*");
  const picked = valuesFor(rule, PRINCIPAL).filter(
    (arn) =>
      !(/^(Sluis|Lockkeeper)/.test(rule.sid) && (FORESEEN.test(arn) || /(ExternalReaders|Keyring)$/.test(rule.sid))),
  );
  const ids = [...AWS, ...picked, ...(isOpen ? ACCOUNT_KEYS.flatMap((key) => valuesFor(rule, key)) : [])];
  const hasSource = SOURCE_KEYS.some((key) => valuesFor(rule, key).length > 0);
  // A service takes a role only for someone who passes it, and that is a step of a path.
  const services = guard.service === "iam" ? [] : [...Service, ...(isOpen && hasSource ? ["a service"] : [])];
  return [
    ...ids.flatMap((id) => principalNamed(id, guard.accountId) ?? []),
    ...services.flatMap((service) => servicesOf(service, rule)),
    ...Federated.map((provider) => federated(provider, rule)),
    ...Object.entries(isOpen ? CIRCLES : {}).flatMap(([key, words]) =>
      valuesFor(rule, key).map((value) => ({
        ...guest(`${words} ${value}`, "account", ANYONE.arn),
        context: { ...ANYONE.context, [key]: value },
      })),
    ),
  ];
}

/** The account on whose behalf a guest calls, if a policy says. It has a blank where the program left one. */
export function homeOf({ type, arn, context = {} }: Caller): string | undefined {
  if (type !== "service") return type === "federated" ? undefined : accountOf(arn);
  const [account, source] = [context["aws:SourceAccount"], context["aws:SourceArn"]].map((each) => [each].flat()[0]);
  return account ?? (source === BLANK ? BLANK : undefined);
}

function guest(name: string, type: Caller["type"], arn: string, context?: Caller["context"]): Caller {
  return { name, type, arn, identity: EVERYTHING, isGuest: true, context };
}

function principalNamed(id: string, home: string): Caller | undefined {
  const arn = id.replace(/^arn:([\w-]+):sts::(\d+):assumed-role(\/[^/]+).*/, "arn:$1:iam::$2:role$3");
  const account = accountNamedBy(id) ?? accountOf(arn);
  if (account.includes("*")) {
    // Anyone can make a role of that name in an account of their own.
    return { ...ANYONE, name: `anyone, as ${arn}`, arn: arn.replace(`:${account}:`, `:${NO_ACCOUNT}:`) };
  }
  if (!account) return undefined;
  const anyRole = anyRoleArn(account);
  if (!accountNamedBy(id) && !matchesWildcards(arn, anyRole)) return guest(arn, isUser(arn) ? "user" : "role", arn);
  // To name one's own account is to leave the decision to IAM.
  return account === home ? undefined : guest(`the account ${account}`, "account", anyRole);
}

function servicesOf(service: string, rule: Rule): Caller[] {
  const [arns = [], ...others] = SOURCE_KEYS.map((key) => valuesFor(rule, key));
  const [account] = [...(others[0] ?? []), ...(others[1] ?? [])];
  const sources: [arn: string | undefined, account: string | undefined][] =
    arns.length > 0
      ? arns.map((arn) => [arn, account ?? (accountOf(arn) || undefined)])
      : others
          .slice(0, 2)
          .flat()
          .map((id) => [undefined, id]);
  if (sources.length === 0) return [guest(service, "service", service)];
  return sources.map(([arn, id]) =>
    guest(`${service} for ${arn ?? `the account ${id}`}`, "service", service, {
      ...(arn && { "aws:SourceArn": arn }),
      ...(id && { "aws:SourceAccount": id, "aws:SourceOwner": id }),
    }),
  );
}

function federated(provider: string, rule: Rule): Caller {
  const issuer = provider.replace(/^arn:.*?-provider\//, "");
  const claims = rule.conditions.flatMap(({ key }) => valuesFor(rule, key).map((value) => [key, value] as const));
  const telling = SHARED_ISSUERS.find(([pattern]) => pattern.test(issuer))?.[1];
  const subjects = claims.filter(([key]) => (telling ?? /:sub$/).test(key));
  // One value that leaves the owner, or the end of its name, to a wildcard opens its claim, and the role is open when all its claims are.
  const isWide = (value: string): boolean =>
    /^(\*|(repo|project_path|organization):[^/:]*\*)/.test(value.replaceAll(BLANK, "*"));
  // An identity pool gives its guest role to whoever asks.
  const isForGuests = claims.some(([key, value]) => key.endsWith(":amr") && ["unauthenticated", BLANK].includes(value));
  const isOpen =
    isForGuests ||
    (telling && subjects.every(([key]) => subjects.some(([other, value]) => other === key && isWide(value))));
  const whom = subjects.length > 0 ? ` for ${subjects.map(([, value]) => value).join(" or ")}` : "";
  const context = Object.fromEntries(claims.toReversed());
  return isOpen
    ? guest(`anyone with a token of ${issuer}`, "public", provider, context)
    : guest(`a token of ${issuer}${whom}`, "federated", provider, context);
}
