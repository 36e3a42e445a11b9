// Finds what a module asks of its own `require`, so that those modules come from its generation.
import type { ESTree } from 'meriyah';
import { createRequireUses, topLevelVariables } from './create-require.js';
import { type Draft, nameOf } from './draft.js';
import type { Parsed } from './language.js';
import { declaredIn, isDeclared } from './scope.js';

type Node = ESTree.Node;

/** `createRequire(import.meta.url)`, or with any other name for the module's own place. */
export function createsRequire(parsed: Parsed, node: Node | null): boolean {
  return node?.type === 'CallExpression' && createRequireUses(parsed).own.has(node);
}

/** The top-level variables that `createRequire` fills, and that only this module can call. */
export function requireVariables(parsed: Parsed): string[] {
  if (createRequireUses(parsed).own.size === 0) return [];
  const exported = parsed.program.body.flatMap((node) => {
    if (node.type === 'ExportDefaultDeclaration') return nameOf(node.declaration);
    return node.type === 'ExportNamedDeclaration' ? node.specifiers.map(({ local }) => nameOf(local)) : [];
  });
  return topLevelVariables(parsed.program).flatMap(({ id, init }) =>
    id.type === 'Identifier' && !exported.includes(id.name) && createsRequire(parsed, init) ? id.name : [],
  );
}

export function isOwnRequire(draft: Draft, node: Node, ancestors: readonly Node[]): boolean {
  const { format, hasRequire, program } = draft.parsed;
  if (node.type === 'MemberExpression') {
    const named =
      format === 'commonjs' && nameOf(node.object) === 'module' && nameOf(node.property) === 'require';
    return named && !isDeclared('module', node, ancestors);
  }
  if (node.type !== 'Identifier') return createsRequire(draft.parsed, node);
  const { name } = node;
  if (!draft.requireVariables.includes(name)) {
    if (name !== 'require' || !(format === 'commonjs' || hasRequire)) return false;
    if (draft.bindings.has(name) || declaredIn(program).has(name)) return false;
  }
  return !isDeclared(name, node, ancestors.slice(1));
}

/** Whether this use of `require`, which is not a call, could lead to any module of the folder. */
export function escapes(draft: Draft, node: Node, ancestors: readonly Node[]): boolean {
  const parent = ancestors.at(-1)!;
  if (parent.type === 'UnaryExpression') return false;
  if (parent.type === 'VariableDeclarator') {
    const isTopLevel = ancestors.length === 3;
    return (
      parent.id !== node &&
      !(
        isTopLevel &&
        createsRequire(draft.parsed, node) &&
        draft.requireVariables.includes(nameOf(parent.id) ?? '')
      )
    );
  }
  if (parent.type !== 'MemberExpression' || parent.object !== node) return true;
  const member = nameOf(parent.property);
  if (member !== 'resolve') return member !== 'main' && member !== 'cache' && member !== 'extensions';
  const call = ancestors.at(-2);
  const specifier = call?.type === 'CallExpression' && call.arguments[0];
  return !specifier || specifier.type !== 'Literal' || String(specifier.value).startsWith('.');
}
