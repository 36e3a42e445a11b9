import type { ESTree } from 'meriyah';

type Node = ESTree.Node;
type Maybe = Node | null | undefined;

/** The names that a pattern or declaration binds. */
export function boundNames(node: Maybe, names: string[] = []): string[] {
  switch (node?.type) {
    case 'Identifier':
      names.push(node.name);
      return names;
    case 'FunctionDeclaration':
    case 'ClassDeclaration':
    case 'VariableDeclarator':
      return boundNames(node.id, names);
    case 'ExportNamedDeclaration':
      return boundNames(node.declaration, names);
    case 'ExportDefaultDeclaration':
      return node.declaration.type === 'Identifier' ? names : boundNames(node.declaration, names);
    case 'AssignmentPattern':
      return boundNames(node.left, names);
    case 'RestElement':
      return boundNames(node.argument, names);
    case 'Property':
      return boundNames(node.value, names);
    case 'VariableDeclaration':
      return boundByAll(node.declarations, names);
    case 'ObjectPattern':
      return boundByAll(node.properties, names);
    case 'ArrayPattern':
      return boundByAll(node.elements, names);
    default:
      return names;
  }
}

function boundByAll(nodes: readonly Maybe[], names: string[] = []): string[] {
  for (const node of nodes) boundNames(node, names);
  return names;
}

/** Adds each `var` of a statement, however deep in blocks. */
function hoist(node: Maybe, names: string[]): string[] {
  switch (node?.type) {
    case 'VariableDeclaration':
      return node.kind === 'var' ? boundNames(node, names) : names;
    case 'BlockStatement':
      return hoistAll(node.body, names);
    case 'IfStatement':
      return hoist(node.alternate, hoist(node.consequent, names));
    case 'ForInStatement':
    case 'ForOfStatement':
      return hoist(node.body, hoist(node.left, names));
    case 'ForStatement':
      return hoist(node.body, hoist(node.init, names));
    case 'CatchClause':
    case 'DoWhileStatement':
    case 'LabeledStatement':
    case 'WhileStatement':
    case 'WithStatement':
      return hoist(node.body, names);
    case 'SwitchCase':
      return hoistAll(node.consequent, names);
    case 'SwitchStatement':
      return hoistAll(node.cases, names);
    case 'TryStatement':
      return hoistAll([node.block, node.handler, node.finalizer], names);
    default:
      return names;
  }
}

function hoistAll(nodes: readonly Maybe[], names: string[]): string[] {
  for (const node of nodes) hoist(node, names);
  return names;
}

export function isFunction(node: Maybe): boolean {
  const type = node?.type;
  return (
    type === 'FunctionDeclaration' || type === 'FunctionExpression' || type === 'ArrowFunctionExpression'
  );
}

const declared = new WeakMap<Node, Set<string>>();

/** The names that `node` declares for the code inside it. Imports are not counted. */
export function declaredIn(node: Node, parent?: Node): ReadonlySet<string> {
  let names = declared.get(node);
  if (!names) declared.set(node, (names = new Set(findDeclared(node, parent))));
  return names;
}

/** As `declaredIn`, for a caller that asks once: remembering costs more than finding. A name may repeat. */
export function findDeclared(node: Node, parent: Maybe): string[] {
  switch (node.type) {
    case 'Program':
    case 'StaticBlock':
      return hoistAll(node.body, boundByAll(node.body));
    case 'BlockStatement':
      return isFunction(parent) ? hoistAll(node.body, boundByAll(node.body)) : boundByAll(node.body);
    case 'FunctionExpression':
      return boundByAll(node.params, boundNames(node.id));
    case 'FunctionDeclaration':
    case 'ArrowFunctionExpression':
      return boundByAll(node.params);
    case 'ClassExpression':
      return boundNames(node.id);
    case 'CatchClause':
      return boundNames(node.param);
    case 'SwitchStatement':
      return boundByAll(node.cases.flatMap(({ consequent }) => consequent));
    case 'ForStatement':
      return boundNames(node.init?.type === 'VariableDeclaration' ? node.init : null);
    case 'ForInStatement':
    case 'ForOfStatement':
      return boundNames(node.left.type === 'VariableDeclaration' ? node.left : null);
    default:
      return [];
  }
}

const scopeTypes = new Set(
  `ArrowFunctionExpression BlockStatement CatchClause ClassExpression ForInStatement ForOfStatement ForStatement
  FunctionDeclaration FunctionExpression Program StaticBlock SwitchStatement`.split(/\s+/),
);

/** Whether one of `ancestors`, outermost first, declares `name` for the code inside the last of them. */
export function isDeclared(name: string, node: Node, ancestors: readonly Node[]): boolean {
  return ancestors.some((scope, depth) => {
    if (!scopeTypes.has(scope.type)) return false;
    if (scope.type === 'SwitchStatement' && (ancestors[depth + 1] ?? node) === scope.discriminant)
      return false;
    return declaredIn(scope, ancestors[depth - 1]).has(name);
  });
}
