import type { ESTree } from 'meriyah';
import type { ModuleRequest } from '../../model/shape.js';
import { Edits } from './edits.js';
import type { Parsed } from './language.js';

/** A name that an `import` declares. */
export interface Binding {
  declaration: ESTree.ImportDeclaration;
  specifier: ESTree.Node;
  /** The exporter's name for it; null for the namespace. */
  name: string | null;
  used: boolean;
  /** The import is a namespace, and is used as `name.member`. */
  membersUsed: boolean;
  exported: boolean;
}

/** One module while it is being rewritten. */
export class Draft {
  readonly parsed: Parsed;
  readonly edits: Edits;
  /** The name of the engine's runtime in the code. Every other name that we add starts with it. */
  readonly runtime: string;
  readonly bindings = new Map<string, Binding>();
  readonly requireVariables: readonly string[];
  readonly requests: ModuleRequest[] = [];
  readonly #indexes = new Map<string, number>();
  computed = false;
  resolves = false;
  async = false;
  quiet = true;
  listens = false;

  constructor(parsed: Parsed, requireVariables: readonly string[]) {
    this.requireVariables = requireVariables;
    this.parsed = parsed;
    this.edits = new Edits(parsed.code, parsed.inCode);
    let runtime = '$rs';
    while (parsed.code.includes(runtime)) runtime += '$';
    this.runtime = runtime;
  }

  /** Notes a request and gives its index. A flag stays only if every mention has it. */
  request(
    node: ESTree.Node,
    specifier: string,
    kind: ModuleRequest['kind'],
    { type, maybeType, optional }: { type?: string | undefined; maybeType?: boolean; optional?: boolean },
  ): number {
    const key = JSON.stringify([kind, specifier, type]);
    const index = this.#indexes.get(key);
    if (index !== undefined) {
      if (!maybeType) delete this.requests[index]!.maybeType;
      if (!optional) delete this.requests[index]!.optional;
      return index;
    }
    this.#indexes.set(key, this.requests.length);
    const { line, column } = this.parsed.locate(node.start!);
    const request: ModuleRequest = { specifier, kind, line, column };
    if (type !== undefined) request.type = type;
    if (maybeType) request.maybeType = true;
    if (optional) request.optional = true;
    return this.requests.push(request) - 1;
  }

  /** The original position of `node`, as arguments for the runtime. */
  at(node: ESTree.Node): string {
    const { line, column } = this.parsed.locate(node.start!);
    return `${line},${column}`;
  }
}

/** The text of a name or of a string that needs no computing. */
export function nameOf(node: ESTree.Node): string | undefined {
  return node.type === 'Identifier' ? node.name : stringOf(node);
}

export function stringOf(node: ESTree.Node | null | undefined): string | undefined {
  if (node?.type === 'Literal') return typeof node.value === 'string' ? node.value : undefined;
  if (node?.type !== 'TemplateLiteral' || node.expressions.length > 0) return undefined;
  return node.quasis[0]!.value.cooked ?? undefined;
}
