// A module's top level runs inside a serving process, so the engine is told where it is and can end it.
import type { ESTree } from 'meriyah';
import type { Draft } from './draft.js';
import { isFunction } from './scope.js';

type Node = ESTree.Node;

/** Opens the runtime's calls around `node`. The function that it returns closes them. */
export function watchTopLevel(draft: Draft, node: Node): (() => void) | undefined {
  const { edits, runtime } = draft;
  const wrap = (inner: Node, open: string, close: string) => {
    edits.insert(inner.start!, open);
    return () => edits.insert(inner.end!, close);
  };
  switch (node.type) {
    case 'AwaitExpression': {
      draft.async = true;
      const open = ` ${runtime}.resume(await ${runtime}.suspend(${draft.at(node)},`;
      edits.replace(node.start!, node.start! + 'await'.length, open);
      return () => edits.insert(node.end!, '))');
    }
    case 'ForOfStatement':
    case 'ForStatement':
    case 'WhileStatement':
    case 'DoWhileStatement':
      if (node.type === 'ForOfStatement' && node.await) draft.async = true;
      return wrap(node.body, `{${runtime}.loop(${draft.at(node)});`, '}');
    case 'ThrowStatement':
      return wrap(node.argument, ` ${runtime}.at(${draft.at(node)},(`, '))');
    case 'ExpressionStatement': {
      const { expression } = node;
      const call =
        expression.type === 'UnaryExpression' && expression.operator === 'void'
          ? expression.argument
          : expression;
      if (call.type !== 'CallExpression' && call.type !== 'ImportExpression') return undefined;
      return wrap(call, ` ${runtime}.unawaited(${draft.at(call)},`, ')');
    }
    default:
      return undefined;
  }
}

const quietTypes = new Set(
  `ArrayExpression ArrowFunctionExpression BinaryExpression ClassBody ClassDeclaration ClassExpression
  ConditionalExpression EmptyStatement ExportDefaultDeclaration ExportNamedDeclaration FunctionDeclaration
  FunctionExpression LogicalExpression MethodDefinition ObjectExpression PrivateIdentifier Property
  PropertyDefinition TemplateElement TemplateLiteral UnaryExpression VariableDeclaration
  VariableDeclarator`.split(/\s+/),
);

/** Whether `node`, apart from its children, only makes a value. */
export function isQuiet(node: Node): boolean {
  return quietTypes.has(node.type);
}

/** Whether `node` is quiet, and holds no code that runs where it stands. */
export function runsNothing(node: Node): boolean {
  return node.type === 'MethodDefinition' ? !node.computed : isFunction(node);
}
