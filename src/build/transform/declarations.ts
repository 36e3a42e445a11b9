// Takes `import` and `export` declarations out of the code, and describes them for the engine.
import type { ESTree } from 'meriyah';
import type { Imported, Shape } from '../../model/shape.js';
import { type Binding, type Draft, nameOf } from './draft.js';
import { boundNames } from './scope.js';

export interface Declarations extends Pick<Shape, 'imports' | 'locals' | 'reexports' | 'stars'> {
  /** The variables that hold the readers of `imports`. */
  importVariables: string[];
  /** The variables that the readers of `locals` read. */
  exportVariables: string[];
  /** Code to run before the module is linked. */
  setup: string;
}

type Request = ESTree.ImportDeclaration | ESTree.ExportNamedDeclaration | ESTree.ExportAllDeclaration;

/** Runs before the body is rewritten, which marks the bindings that it uses. */
export function findBindings({ parsed, bindings }: Draft): void {
  for (const declaration of parsed.program.body) {
    if (declaration.type !== 'ImportDeclaration') continue;
    for (const specifier of declaration.specifiers) {
      let name: string | null = specifier.type === 'ImportDefaultSpecifier' ? 'default' : null;
      if (specifier.type === 'ImportSpecifier') name = nameOf(specifier.imported)!;
      bindings.set(specifier.local.name, {
        declaration,
        specifier,
        name,
        used: false,
        membersUsed: false,
        exported: false,
      });
    }
  }
  for (const node of parsed.program.body) {
    for (const [, local] of passedOn(node, parsed.typescript)) {
      const binding = bindings.get(local);
      if (binding) binding.exported = true;
    }
  }
}

/** The exported and local names of an export that declares nothing. */
export function passedOn(node: ESTree.Node, typescript: boolean): [exported: string, local: string][] {
  if (node.type === 'ExportNamedDeclaration' && !node.source) {
    return node.specifiers.map(({ exported, local }) => [nameOf(exported)!, nameOf(local)!]);
  }
  // In TypeScript this may pass on a type, which cannot be read as a value.
  if (typescript && node.type === 'ExportDefaultDeclaration' && node.declaration.type === 'Identifier') {
    return [['default', node.declaration.name]];
  }
  return [];
}

export function rewriteDeclarations(draft: Draft): Declarations {
  const { parsed, edits, bindings, runtime } = draft;
  const { typescript, elides, code } = parsed;
  const result: Declarations = {
    imports: [],
    locals: [],
    reexports: [],
    stars: [],
    importVariables: [],
    exportVariables: [],
    setup: '',
  };
  const requestOf = new Map<ESTree.Node, number>();
  const readers = new Map<string, number>();

  const request = (node: Request, maybeType: boolean): number => {
    const type = node.attributes.find(({ key }) => nameOf(key) === 'type')?.value.value as string | undefined;
    return draft.request(node.source!, node.source!.value as string, 'import', { type, maybeType });
  };
  const imported = (index: number, name: string | null, node: ESTree.Node, maybeType: boolean): Imported => {
    const { line, column } = parsed.locate(node.start!);
    const found: Imported = { request: index, name, line, column };
    if (maybeType && name !== null) found.maybeType = true;
    return found;
  };
  const importedBy = ({ declaration, name, specifier }: Binding, maybeType: boolean): Imported =>
    imported(requestOf.get(declaration)!, name, specifier, maybeType);
  const exportLocal = (name: string, variable: string): void => {
    if (!readers.has(variable)) readers.set(variable, result.exportVariables.push(variable) - 1);
    result.locals.push([name, readers.get(variable)!]);
  };

  for (const node of parsed.program.body) {
    if (node.type === 'ImportDeclaration') {
      const all = node.specifiers.map(({ local }) => bindings.get(local.name)!);
      const forEffect = all.length === 0 && !code.slice(node.start, node.source.start).includes('{');
      const used = all.some((binding) => binding.used || binding.membersUsed);
      const exported = all.filter((binding) => binding.exported);
      if (!elides || forEffect || used || exported.length > 0) {
        const maybeType = !used && exported.length > 0 && exported.every(({ name }) => name !== null);
        requestOf.set(node, request(node, typescript && maybeType));
      }
      edits.erase(node.start!, node.end!);
    } else if (node.type === 'ExportAllDeclaration') {
      const index = request(node, false);
      if (node.exported) result.reexports.push([nameOf(node.exported)!, imported(index, null, node, false)]);
      else result.stars.push(index);
      edits.erase(node.start!, node.end!);
    } else if (node.type === 'ExportNamedDeclaration') {
      for (const name of boundNames(node.declaration)) exportLocal(name, name);
      if (node.source && (!elides || node.specifiers.length > 0)) {
        const index = request(node, typescript);
        for (const { exported, local } of node.specifiers) {
          result.reexports.push([nameOf(exported)!, imported(index, nameOf(local)!, local, typescript)]);
        }
      }
      edits.erase(node.start!, node.declaration ? node.start! + 'export'.length : node.end!);
    } else if (node.type === 'ExportDefaultDeclaration') {
      if (passedOn(node, typescript).some(([, local]) => bindings.has(local))) {
        edits.erase(node.start!, node.end!);
        continue;
      }
      const { variable, unnamed } = rewriteDefault(draft, node);
      exportLocal('default', variable);
      if (unnamed) result.setup = `${runtime}.nameDefault(${variable});`;
    }
  }

  for (const node of parsed.program.body) {
    for (const [name, local] of passedOn(node, typescript)) {
      const binding = bindings.get(local);
      if (binding) result.reexports.push([name, importedBy(binding, typescript)]);
      else if (node.type === 'ExportNamedDeclaration') exportLocal(name, local);
    }
  }
  for (const [local, binding] of bindings) {
    // JavaScript refuses a missing name even if nothing uses it.
    if (binding.used || !typescript) {
      result.imports.push(importedBy(binding, parsed.metadata));
      result.importVariables.push(local);
    }
    if (binding.membersUsed) {
      result.imports.push({ ...importedBy(binding, false), members: true });
      result.importVariables.push(`${runtime}_${local}`);
    }
  }
  return result;
}

const trivia = String.raw`(?:\s|//.*|/\*[^]*?\*/)*`;
const exportDefault = new RegExp(`export${trivia}default`, 'y');
const functionHead = new RegExp(`(?:async${trivia})?function${trivia}\\*?`, 'y');

function endOf(pattern: RegExp, code: string, start: number): number {
  pattern.lastIndex = start;
  pattern.test(code);
  return pattern.lastIndex;
}

function rewriteDefault(
  { edits, runtime, parsed: { code } }: Draft,
  node: ESTree.ExportDefaultDeclaration,
): { variable: string; unnamed: boolean } {
  const { declaration } = node;
  const keywordsEnd = endOf(exportDefault, code, node.start!);
  edits.erase(node.start!, keywordsEnd);
  const [named] = boundNames(node);
  if (named !== undefined) return { variable: named, unnamed: false };
  const variable = `${runtime}default`;
  if (declaration.type === 'FunctionDeclaration') {
    // The function stays a declaration, because a module in a cycle may call it before this one runs.
    edits.insert(endOf(functionHead, code, declaration.start!), ` ${variable}`);
    return { variable, unnamed: true };
  }
  // The property gives a function or class the name `default`. It opens before any edit of the value.
  edits.insertFirst(keywordsEnd, `const ${variable}={default:`);
  edits.insert(code[node.end! - 1] === ';' ? node.end! - 1 : node.end!, '}.default;');
  return { variable, unnamed: false };
}
