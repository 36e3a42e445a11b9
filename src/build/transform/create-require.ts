// Tells a `createRequire` whose result is the module's own `require` from every other use of it.
import type { ESTree } from 'meriyah';
import { nameOf } from './draft.js';
import type { Parsed } from './language.js';

type Node = ESTree.Node;

export function calledName({ callee }: ESTree.CallExpression | ESTree.NewExpression): string | undefined {
  const node = namingNode(callee as Node);
  return node && nameOf(node);
}

/** The name in `f`, `a.f`, `a['f']` and tsc's `(0, a.f)`. */
function namingNode(callee: Node): Node | undefined {
  if (callee.type === 'SequenceExpression') return namingNode(callee.expressions.at(-1)!);
  if (callee.type !== 'MemberExpression') return callee;
  return callee.computed && callee.property.type === 'Identifier' ? undefined : callee.property;
}

export function callsCreateRequire(node: ESTree.CallExpression): boolean {
  return calledName(node) === 'createRequire';
}

export function topLevelVariables({ body }: ESTree.Program): ESTree.VariableDeclarator[] {
  return body.flatMap((node) => (node.type === 'VariableDeclaration' ? node.declarations : []));
}

function walk(node: Node, visit: (node: Node, parent: Node) => void): void {
  for (const child of Object.values(node).flat() as (Node | null)[]) {
    if (typeof child?.type !== 'string') continue;
    visit(child, node);
    walk(child, visit);
  }
}

interface CreateRequireUses {
  /** The calls that are given the module's own path or URL. */
  own: ReadonlySet<Node>;
  /** `createRequire` is also renamed, passed on or given another path, so what it loads is known only at run time. */
  escapes: boolean;
}

function findUses({ program, code }: Parsed): CreateRequireUses {
  const own = new Set<Node>();
  if (!code.includes('createRequire')) return { own, escapes: false };
  const calls: ESTree.CallExpression[] = [];
  const mentions = new Set<Node>();
  /** How often each name stands where it could be declared or assigned. */
  const bound = new Map<string, number>();
  const patternProperties = new Set<Node>();
  walk(program, (node, parent) => {
    if (parent.type === 'ObjectPattern') patternProperties.add(node);
    if (node.type === 'CallExpression' && callsCreateRequire(node)) calls.push(node);
    const name = nameOf(node);
    if (name === undefined) return;
    const isRead = /^(Call|New|Member|Binary)Expression$|^TemplateLiteral$/.test(parent.type);
    if (!isRead) bound.set(name, (bound.get(name) ?? 0) + 1);
    const keepsName =
      (parent.type === 'ImportSpecifier' && parent.local.name === name) ||
      (parent.type === 'Property' && parent.shorthand && patternProperties.has(parent));
    if (name === 'createRequire' && !keepsName) mentions.add(node);
  });

  const isOwnPlace = (node: Node | null | undefined, seen: readonly string[] = []): boolean => {
    if (node?.type === 'MemberExpression')
      return node.object.type === 'MetaProperty' && /^(url|filename)$/.test(nameOf(node.property) ?? '');
    if (node?.type === 'CallExpression' || node?.type === 'NewExpression') {
      const converts = /^(fileURLToPath|pathToFileURL|URL)$/.test(calledName(node) ?? '');
      return converts && node.arguments.length === 1 && isOwnPlace(node.arguments[0], seen);
    }
    if (node?.type !== 'Identifier' || seen.includes(node.name)) return false;
    const { name } = node;
    if (!bound.has(name)) return name === '__filename';
    const variable = topLevelVariables(program).find(({ id }) => nameOf(id) === name);
    return bound.get(name) === 1 && isOwnPlace(variable?.init, [...seen, name]);
  };
  for (const call of calls) {
    if (!isOwnPlace(call.arguments[0])) continue;
    own.add(call);
    mentions.delete(namingNode(call.callee as Node)!);
  }
  return { own, escapes: mentions.size > 0 };
}

const found = new WeakMap<Parsed, CreateRequireUses>();

export function createRequireUses(parsed: Parsed): CreateRequireUses {
  if (!found.has(parsed)) found.set(parsed, findUses(parsed));
  return found.get(parsed)!;
}
