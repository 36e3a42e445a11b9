import type { ESTree } from 'meriyah';

type Node = ESTree.Node;
type Maybe = Node | null | undefined;

/** The names that a pattern or declaration binds. */
export function boundNames(node: Maybe, names = new Set<string>()): Set<string> {
  switch (node?.type) {
    case 'Identifier':
      return names.add(node.name);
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

function boundByAll(nodes: readonly Maybe[], names = new Set<string>()): Set<string> {
  for (const node of nodes) boundNames(node, names);
  return names;
}

/** Where each kind of statement has other statements or a declaration. */
const innerKeys: Partial<Record<string, string[]>> = {
  BlockStatement: ['body'],
  CatchClause: ['body'],
  DoWhileStatement: ['body'],
  ForInStatement: ['left', 'body'],
  ForOfStatement: ['left', 'body'],
  ForStatement: ['init', 'body'],
  IfStatement: ['consequent', 'alternate'],
  LabeledStatement: ['body'],
  SwitchCase: ['consequent'],
  SwitchStatement: ['cases'],
  TryStatement: ['block', 'handler', 'finalizer'],
  WhileStatement: ['body'],
  WithStatement: ['body'],
};

/** Adds each `var` among these statements, however deep in blocks. */
function hoist(node: Maybe | Maybe[], names: Set<string>): Set<string> {
  if (Array.isArray(node)) for (const each of node) hoist(each, names);
  else if (node?.type === 'VariableDeclaration') return node.kind === 'var' ? boundNames(node, names) : names;
  else if (node) for (const key of innerKeys[node.type] ?? []) hoist(Reflect.get(node, key) as Maybe, names);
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
  if (!names) declared.set(node, (names = findDeclared(node, parent)));
  return names;
}

/** As `declaredIn`, for a caller that asks once: remembering costs more than finding. */
export function findDeclared(node: Node, parent: Maybe): Set<string> {
  switch (node.type) {
    case 'Program':
    case 'StaticBlock':
      return hoist(node.body, boundByAll(node.body));
    case 'BlockStatement':
      return isFunction(parent) ? hoist(node.body, boundByAll(node.body)) : boundByAll(node.body);
    case 'FunctionExpression':
      return boundByAll([node.id, ...node.params]);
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
      return new Set();
  }
}

/** Whether one of `ancestors`, outermost first, declares `name` for the code inside the last of them. */
export function isDeclared(name: string, node: Node, ancestors: readonly Node[]): boolean {
  return ancestors.some((scope, depth) => {
    if (scope.type === 'SwitchStatement' && (ancestors[depth + 1] ?? node) === scope.discriminant)
      return false;
    return declaredIn(scope, ancestors[depth - 1]).has(name);
  });
}
