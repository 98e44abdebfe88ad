// Reads what the public entries export, with their doc comments.
import { join } from "node:path";
import ts from "typescript";

const PULUMI = join(import.meta.dirname, "pulumi-stand-in.ts");

export interface Doc {
  text: string;
  defaultValue?: string;
  deprecated?: string;
}

export interface Member extends Doc {
  /** Dotted for the fields of a type that is written in place. */
  name: string;
  /** As it is written in the source, or as its rule gives it. */
  type: string;
  optional: boolean;
  isMethod: boolean;
  uses: Item[];
  /** Of `uses`, the types that a method takes. */
  takes: Item[];
}

export interface Item extends Doc {
  name: string;
  kind: "class" | "function" | "constant" | "type";
  /** A constructor, a function, a constant, or what an alias stands for. */
  signature?: string;
  members: Member[];
  /** The types that a caller passes in. */
  takes: Item[];
  /** The other types in its signature. */
  uses: Item[];
}

/** A type on one line, with the types that it names and the fields of the objects that it holds in place. */
interface Spelling {
  text: string;
  uses: Item[];
  members: Member[];
}

const NAMED = ts.SymbolFlags.Interface | ts.SymbolFlags.TypeAlias | ts.SymbolFlags.Class;

/** The exports of each entry, by the entry's path. */
export function readExports(entries: string[]): Map<string, Item[]> {
  const options: ts.CompilerOptions = {
    module: ts.ModuleKind.NodeNext,
    lib: ["lib.es5.d.ts"],
    types: [],
    strict: true,
  };
  const host = ts.createCompilerHost(options);
  // Other packages' types are printed by name, so none has to be loaded. The AWS provider's types alone take seconds.
  host.resolveModuleNameLiterals = (names, from) =>
    names.map(({ text }) => {
      if (text.startsWith(".")) return ts.resolveModuleName(text, from, options, host);
      return { resolvedModule: text === "@pulumi/pulumi" ? { resolvedFileName: PULUMI, extension: ".ts" } : undefined };
    });
  const program = ts.createProgram(entries, options, host);
  const reader = new Reader(program);
  return new Map(entries.map((entry) => [entry, reader.exportsOf(entry)]));
}

class Reader {
  private readonly checker: ts.TypeChecker;
  private readonly items = new Map<ts.Symbol, Item>();

  /** A class that is exported as a type alone cannot be constructed by users. */
  private readonly values: Set<ts.Symbol>;

  /** The exported names of unions. One that is taken from a list, such as `Module`, does not know its own. */
  private readonly unions = new Map<ts.Type, ts.Symbol>();

  constructor(private readonly program: ts.Program) {
    this.checker = program.getTypeChecker();
    const exported = program.getRootFileNames().flatMap((entry) => this.symbolsOf(entry));
    const values = exported.filter(({ declarations = [] }) => !declarations.some(ts.isTypeOnlyExportDeclaration));
    this.values = new Set(values.map((symbol) => this.resolve(symbol)));
    for (const symbol of exported.map((each) => this.resolve(each))) {
      const type = this.checker.getDeclaredTypeOfSymbol(symbol);
      if (type.isUnion()) this.unions.set(type, symbol);
    }
  }

  exportsOf(entry: string): Item[] {
    return this.symbolsOf(entry).map((symbol) =>
      Object.assign(this.itemOf(this.resolve(symbol)), { name: symbol.name }),
    );
  }

  private symbolsOf(entry: string): ts.Symbol[] {
    const file = this.program.getSourceFile(entry) as ts.SourceFile;
    return this.checker.getExportsOfModule(this.checker.getSymbolAtLocation(file) as ts.Symbol);
  }

  private resolve(symbol: ts.Symbol): ts.Symbol {
    return symbol.flags & ts.SymbolFlags.Alias ? this.checker.getAliasedSymbol(symbol) : symbol;
  }

  private itemOf(symbol: ts.Symbol): Item {
    const known = this.items.get(symbol);
    if (known) return known;
    const item: Item = { name: symbol.name, kind: "type", members: [], takes: [], uses: [], ...this.docOf(symbol) };
    this.items.set(symbol, item);
    const node = symbol.valueDeclaration ?? symbol.declarations?.[0];
    if (node === undefined) return item;
    if (ts.isFunctionDeclaration(node)) {
      Object.assign(item, { kind: "function", signature: signatureOf(node), uses: this.typesIn(node.type) });
      item.takes = node.parameters.flatMap(({ type }) => this.typesIn(type));
    } else if (ts.isVariableDeclaration(node)) {
      const value = node.initializer && ts.isStringLiteral(node.initializer) ? ` = ${node.initializer.getText()}` : "";
      Object.assign(item, { kind: "constant", signature: node.type ? `: ${print(node.type)}` : value });
    } else if (ts.isTypeAliasDeclaration(node)) {
      const { text, uses, members } = /\bInfer</.test(node.type.getText())
        ? this.spellOut(this.checker.getTypeAtLocation(node), "", node)
        : { text: print(node.type), uses: this.typesIn(node.type), members: this.inlineMembers(node.type, "") };
      Object.assign(item, { signature: text.replace(/ & \{\}$/, ""), uses, members });
    } else {
      const constructible = ts.isClassDeclaration(node) && this.values.has(symbol);
      const creator = constructible ? node.members.find(ts.isConstructorDeclaration) : undefined;
      if (creator) Object.assign(item, { kind: "class", signature: signatureOf(creator) });
      item.takes = creator?.parameters.flatMap(({ type }) => this.typesIn(type)) ?? [];
      item.members = this.membersOf(this.checker.getDeclaredTypeOfSymbol(symbol), "");
    }
    return item;
  }

  private membersOf(type: ts.Type, prefix: string): Member[] {
    return this.checker.getPropertiesOfType(type).flatMap((symbol): Member[] => {
      const node = symbol.declarations?.[0] as ts.PropertySignature | ts.MethodSignature | undefined;
      if (node === undefined || ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier)
        return [];
      if (ts.isPrivateIdentifier(node.name)) return [];
      const common = {
        name: prefix + symbol.name,
        optional: (symbol.flags & ts.SymbolFlags.Optional) !== 0,
        ...this.docOf(symbol),
      };
      if (ts.isMethodDeclaration(node) || ts.isMethodSignature(node)) {
        const takes = node.parameters.flatMap(({ type }) => this.typesIn(type));
        return [
          { ...common, type: signatureOf(node), isMethod: true, takes, uses: [...takes, ...this.typesIn(node.type)] },
        ];
      }
      if (ts.isObjectLiteralExpression(node.parent)) {
        const [accepted] = this.checker.getTypeArguments(this.checker.getTypeAtLocation(node) as ts.TypeReference);
        // `Retyped` puts a type parameter in the place of what the rule accepts.
        const own = this.checker.getTypeOfSymbol(symbol);
        const parameter = (own.isUnion() ? own.types : [own]).find((each) => each.isTypeParameter());
        const { text, uses, members } = this.spell(parameter ?? (accepted as ts.Type), `${common.name}.`, node);
        return [{ ...common, type: text, isMethod: false, takes: [], uses }, ...members];
      }
      const member = { ...common, type: print(node.type), isMethod: false, takes: [], uses: this.typesIn(node.type) };
      return [member, ...this.inlineMembers(node.type, `${member.name}.`)];
    });
  }

  /** A type that follows from a rule, by its name if it has one. `source` is where the rule is written. */
  private spell(type: ts.Type, prefix: string, source: ts.Node): Spelling {
    const symbol = type.aliasSymbol ?? this.unions.get(type) ?? type.getSymbol();
    if (symbol === undefined || !(symbol.flags & NAMED) || symbol.name === "Infer" || this.checker.isArrayType(type)) {
      return this.spellOut(type, prefix, source);
    }
    const given = type.aliasSymbol ? type.aliasTypeArguments : (type as ts.TypeReference).typeArguments;
    const inner = symbol.name === "Record" ? `${prefix}<name>.` : prefix;
    const parts = (given ?? []).map((each) => this.spell(each, inner, source));
    const whole = joined(parts, (texts) => symbol.name + (texts.length > 0 ? `<${texts.join(", ")}>` : ""));
    return this.isOwn(symbol) ? { ...whole, uses: [this.itemOf(symbol), ...whole.uses] } : whole;
  }

  private spellOut(type: ts.Type, prefix: string, source: ts.Node): Spelling {
    const spell = (each: ts.Type): Spelling => this.spell(each, prefix, source);
    if (type.aliasSymbol?.name === "Infer") return { text: "object", uses: [], members: this.membersOf(type, prefix) };
    if (this.checker.isArrayType(type)) {
      const [element] = this.checker.getTypeArguments(type as ts.TypeReference);
      const item = this.spell(element as ts.Type, prefix.replace(/\.$/, "[]."), source);
      return { ...item, text: /^[^<]* \| /.test(item.text) ? `(${item.text})[]` : `${item.text}[]` };
    }
    if (type.isUnion() && !(type.flags & ts.TypeFlags.Boolean)) {
      return joined(type.types.map(spell), (texts) => inWrittenOrder(texts, source).join(" | "));
    }
    const text = this.checker.typeToString(type, undefined, ts.TypeFormatFlags.NoTruncation);
    const parameters = type.getCallSignatures().flatMap((signature) => signature.parameters);
    return joined(
      parameters.map((each) => spell(this.checker.getTypeOfSymbol(each))),
      () => text,
    );
  }

  /** The fields of the object types that are written in place in a type. */
  private inlineMembers(node: ts.Node | undefined, prefix: string): Member[] {
    if (node === undefined || ts.isFunctionTypeNode(node)) return [];
    if (ts.isTypeLiteralNode(node)) return this.membersOf(this.checker.getTypeAtLocation(node), prefix);
    const isRecord = ts.isTypeReferenceNode(node) && node.typeName.getText() === "Record";
    const inner = ts.isArrayTypeNode(node) ? prefix.replace(/\.$/, "[].") : isRecord ? `${prefix}<name>.` : prefix;
    return node.getChildren().flatMap((child) => this.inlineMembers(child, inner));
  }

  /** The package's own types that a type refers to, outside the object types written in place. */
  private typesIn(node: ts.Node | undefined): Item[] {
    if (node === undefined || ts.isTypeLiteralNode(node)) return [];
    const inner = node.getChildren().flatMap((child) => this.typesIn(child));
    const found = ts.isTypeReferenceNode(node) ? this.checker.getSymbolAtLocation(node.typeName) : undefined;
    const symbol = found && this.resolve(found);
    return symbol && symbol.flags & NAMED && this.isOwn(symbol) ? [this.itemOf(symbol), ...inner] : inner;
  }

  private isOwn(symbol: ts.Symbol): boolean {
    const file = symbol.declarations?.[0]?.getSourceFile();
    return (
      file !== undefined &&
      file !== this.program.getSourceFile(PULUMI) &&
      !this.program.isSourceFileDefaultLibrary(file)
    );
  }

  private docOf(symbol: ts.Symbol): Doc {
    const line = (parts: ts.SymbolDisplayPart[] | undefined): string =>
      ts.displayPartsToString(parts).replace(/\s+/g, " ").trim();
    const tag = (name: string): string | undefined => {
      const found = symbol.getJsDocTags(this.checker).find((each) => each.name === name);
      return found && line(found.text);
    };
    return {
      text: line(symbol.getDocumentationComment(this.checker)),
      defaultValue: tag("default"),
      deprecated: tag("deprecated"),
    };
  }
}

/** The compiler's order of a union depends on what it met first. This puts literals as listed, then strings. */
function inWrittenOrder(texts: string[], source: ts.Node): string[] {
  const literals = texts.filter((text) => text.startsWith('"'));
  const nearest = ts.findAncestor(source, (node) => literals.every((text) => node.getText().includes(text)));
  const written = (nearest ?? source).getText();
  literals.sort().sort((a, b) => written.indexOf(a) - written.indexOf(b));
  return [...new Set([...literals, ...texts.filter((text) => text.startsWith("string")), ...texts.toSorted()])];
}

function joined(parts: Spelling[], write: (texts: string[]) => string): Spelling {
  return {
    text: write(parts.map(({ text }) => text)),
    uses: parts.flatMap(({ uses }) => uses),
    members: parts.flatMap(({ members }) => members),
  };
}

function signatureOf({ parameters, type }: ts.SignatureDeclaration): string {
  const printed = parameters.map((parameter) => {
    const name = ts.isIdentifier(parameter.name) ? parameter.name.text : "args";
    const optional = parameter.questionToken || parameter.initializer ? "?" : "";
    return `${parameter.dotDotDotToken ? "..." : ""}${name}${optional}: ${print(parameter.type)}`;
  });
  return `(${printed.join(", ")})${type ? `: ${print(type)}` : ""}`;
}

/** A type on one line. An object type with documented fields is `object`, since those get rows of their own. */
function print(node: ts.Node | undefined): string {
  if (node === undefined) return "unknown";
  if (ts.isTypeLiteralNode(node) && node.getText().includes("/**")) return "object";
  const source = node.getSourceFile().text;
  let text = "";
  let position = node.getStart();
  ts.forEachChild(node, (child) => {
    text += source.slice(position, child.getStart()) + print(child);
    position = child.end;
  });
  return (text + source.slice(position, node.end))
    .replace(/\s+/g, " ")
    .replace(/^\| |(?<=[<(]) | (?=[>)])/g, "")
    .replace(/\bpulumi\./g, "");
}
