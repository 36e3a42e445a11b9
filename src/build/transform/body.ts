// Rewrites what a module's statements do: uses of imports, `import()`, and its top level's effects.
import type { ESTree } from 'meriyah';
import { hotSpecifier } from '../../model/shape.js';
import { calledName, callsCreateRequire } from './create-require.js';
import { passedOn } from './declarations.js';
import { type Draft, nameOf, stringOf } from './draft.js';
import { markServer, serverWords } from './listening.js';
import { firstAtLeast, offsetsOfWord } from './positions.js';
import { createsRequire, escapes, isOwnRequire } from './require.js';
import { isDeclared, isFunction } from './scope.js';
import { isQuiet, runsNothing, watchTopLevel } from './top-level.js';

type Node = ESTree.Node;

export function rewriteBody(draft: Draft): void {
  const { program, code, typescript } = draft.parsed;
  const mentions = findMentions(code, [...draft.bindings.keys(), ...draft.requireVariables]);
  const ancestors: Node[] = [program];

  const hasMention = (node: Node): boolean => {
    const next = firstAtLeast(mentions, node.start!);
    return next < mentions.length && mentions[next]! < node.end!;
  };
  const visitChild = (child: Partial<Node> | null, key: string, topLevel: boolean): void => {
    if (typeof child?.type === 'string') visit(child as Node, key, topLevel);
  };
  const visit = (node: Node, key: string, topLevel: boolean): void => {
    if ((!topLevel || runsNothing(node)) && !hasMention(node)) return;
    if (key !== 'callee' && !isLabel(key, ancestors.at(-1)!) && isOwnRequire(draft, node, ancestors)) {
      draft.computed ||= escapes(draft, node, ancestors);
    }
    if (node.type === 'Literal') return;
    if (node.type === 'Identifier') {
      const marked = key === 'object' ? markServer(draft, node, ancestors) : undefined;
      rewriteName(draft, node, key, ancestors);
      return marked?.();
    }
    const marked = markServer(draft, node, ancestors);
    if (topLevel && draft.quiet) draft.quiet = isQuiet(node);
    const outer = topLevel ? watchTopLevel(draft, node) : undefined;
    const inner = rewriteNode(draft, node, ancestors);
    ancestors.push(node);
    const inside = topLevel && !isFunction(node);
    const isField = node.type === 'PropertyDefinition' && !node.static;
    for (const key in node) {
      const value: unknown = node[key as keyof Node];
      if (typeof value !== 'object' || value === null) continue;
      const runsNow = inside && !(isField && key === 'value');
      if (!Array.isArray(value)) visitChild(value, key, runsNow);
      else for (const child of value) visitChild(child, key, runsNow);
    }
    ancestors.pop();
    if (inner) draft.edits.insert(node.end!, inner);
    outer?.();
    marked?.();
  };

  for (const node of program.body) {
    if (node.type === 'ImportDeclaration' || node.type === 'ExportAllDeclaration') continue;
    if (node.type === 'ExportNamedDeclaration' && !node.declaration) continue;
    if (passedOn(node, typescript).length === 0) visit(node, 'body', true);
  }
}

const fixedWords = new RegExp(
  String.raw`\b(?:import|require|createRequire|setInterval)\b|${serverWords}|\\u`,
  'g',
);

/** Every offset at which a word of interest may stand. Most functions have none, and are not walked. */
function findMentions(code: string, imports: readonly string[]): number[] {
  const mentions = Array.from(code.matchAll(fixedWords), ({ index }) => index);
  // A pattern of these names would have to be compiled for each module, which takes longer than the search.
  for (const name of imports) for (const offset of offsetsOfWord(code, name)) mentions.push(offset);
  return mentions.sort((a, b) => a - b);
}

/** Returns the text that closes what it opened. */
function rewriteNode(draft: Draft, node: Node, ancestors: readonly Node[]): string | undefined {
  const { edits, runtime, parsed } = draft;
  const start = node.start!;
  if (node.type === 'MetaProperty' && node.meta.name === 'import') {
    edits.replace(start, start + 'import'.length, runtime);
    const parent = ancestors.at(-1)!;
    if (parent.type !== 'MemberExpression' || parent.computed || nameOf(parent.property) === 'resolve')
      draft.resolves = true;
  } else if (node.type === 'ImportExpression') {
    edits.insert(start, `${runtime}.`);
    const type = stringOf(propertyOf(propertyOf(node.options, 'with'), 'type'));
    noteRequest(draft, node.source, 'dynamic', type, ancestors);
  } else if (node.type === 'Property' && node.shorthand && node.key.type === 'Identifier') {
    const { name } = node.key;
    if (draft.bindings.has(name) && !isDeclared(name, node, ancestors)) {
      edits.insert(start, name === '__proto__' ? '["__proto__"]:' : `${name}:`);
    }
  } else if (node.type === 'CallExpression') {
    const callee = node.callee as Node;
    const [argument] = node.arguments;
    if (argument && isOwnRequire(draft, callee, ancestors))
      noteRequest(draft, argument, 'require', undefined, ancestors);
    if (createsRequire(parsed, node)) {
      edits.insert(start, ` ${runtime}.createRequire(`);
      return ')';
    }
    if (callsCreateRequire(node) && !parsed.code.slice(start, callee.end! + 2).includes('?.')) {
      // An older agent has no `reroute`. `at` is there so that no statement starts with a bracket.
      edits.insert(start, ` ${runtime}.at(${draft.at(node)},(${runtime}.reroute??(r=>r))(`);
      return '))';
    }
    if (calledName(node) !== 'setInterval' || isInState(draft, ancestors)) return undefined;
    // Brackets around part of an optional chain would change where it ends.
    if (!parsed.code.slice(start, callee.end! + 2).includes('?.')) {
      edits.insert(start, ` ${runtime}.interval(${draft.at(node)},`);
      return ')';
    }
  }
  return undefined;
}

/** What is started inside `state(...)` belongs to the state, even after an `await`. A `revive` may start nothing. */
function isInState({ parsed }: Draft, ancestors: readonly Node[]): boolean {
  if (ancestors.some((node) => node.type === 'Property' && Reflect.get(node.key, 'name') === 'revive'))
    return false;
  const inCall = ancestors.some((node) => node.type === 'CallExpression' && calledName(node) === 'state');
  return inCall && parsed.code.includes(hotSpecifier);
}

function propertyOf(node: Node | null | undefined, name: string): Node | undefined {
  if (node?.type !== 'ObjectExpression') return undefined;
  const found = node.properties.find(
    (property) => property.type === 'Property' && nameOf(property.key) === name,
  );
  return found?.type === 'Property' ? found.value : undefined;
}

function noteRequest(
  draft: Draft,
  argument: Node,
  kind: 'require' | 'dynamic',
  type: string | undefined,
  ancestors: readonly Node[],
): void {
  const specifier = stringOf(argument);
  if (specifier === undefined) {
    draft.computed = true;
    return;
  }
  const caught = ancestors.some(
    (node, depth) => node.type === 'TryStatement' && node.handler && ancestors[depth + 1] === node.block,
  );
  const parent = ancestors.at(-1);
  const optional = caught || (parent?.type === 'MemberExpression' && nameOf(parent.property) === 'catch');
  draft.request(argument, specifier, kind, { type, optional });
}

/** Whether a name under `key` of `parent` is only a name, and refers to no variable. */
function isLabel(key: string, parent: Node): boolean {
  const labels = key === 'label' || key === 'meta' || key === 'key' || key === 'property';
  return labels && !('computed' in parent && parent.computed);
}

/** An import's variable holds its reader, so each use becomes a call. */
function rewriteName(draft: Draft, node: ESTree.Identifier, key: string, ancestors: readonly Node[]): void {
  const { name } = node;
  const binding = draft.bindings.get(name);
  if (!binding) return;
  const parent = ancestors.at(-1)!;
  if (isLabel(key, parent) || isDeclared(name, node, ancestors)) return;

  const { edits, runtime } = draft;
  if (isWritten(node, ancestors, ancestors.length - 1)) {
    binding.used = true;
    return edits.replace(node.start!, node.end!, `${runtime}.constant(${name}).value`);
  }
  const readsMember =
    binding.name === null && key === 'object' && !isWritten(parent, ancestors, ancestors.length - 2);
  if (readsMember) binding.membersUsed = true;
  else binding.used = true;
  const read = `${readsMember ? `${runtime}_` : ''}${name}()`;
  if (startsNew(node, ancestors)) return edits.replace(node.start!, node.end!, `(${read})`);
  // V8 places the call at its bracket now. Inside the edit, that still maps to the name.
  const bracket = key === 'callee' && draft.parsed.code[node.end!] === '(' ? '(' : '';
  edits.replace(node.start!, node.end! + bracket.length, read + bracket);
}

function isWritten(node: Node, ancestors: readonly Node[], depth: number): boolean {
  const parent = ancestors[depth];
  switch (parent?.type) {
    case 'AssignmentExpression':
    case 'AssignmentPattern':
    case 'ForInStatement':
    case 'ForOfStatement':
      return parent.left === node;
    case 'UnaryExpression':
      return parent.operator === 'delete';
    case 'Property':
      return parent.value === node && ancestors[depth - 1]?.type === 'ObjectPattern';
    default:
      return (
        parent?.type === 'UpdateExpression' ||
        parent?.type === 'ArrayPattern' ||
        parent?.type === 'RestElement'
      );
  }
}

/** In `new a.b()`, the brackets of a call to `a` would be taken for those of `new`. */
function startsNew(node: Node, ancestors: readonly Node[]): boolean {
  let head = node;
  for (let depth = ancestors.length - 1; ; depth--) {
    const parent = ancestors[depth]!;
    if (parent.type === 'NewExpression') return parent.callee === head;
    const continues =
      (parent.type === 'MemberExpression' && parent.object === head) ||
      (parent.type === 'TaggedTemplateExpression' && parent.tag === head);
    if (!continues) return false;
    head = parent;
  }
}
