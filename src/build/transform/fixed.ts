import type { Parsed } from './language.js';
import { offsetsOfWord } from './positions.js';
import { boundNames } from './scope.js';

/** Each costs a search of the module's text. */
const maxFunctions = 200;

/**
 * The exported declarations that keep their first value, so that callers need not read them again. A function
 * counts if its name is only ever followed by a bracket: any other mention might assign to it.
 */
export function fixedNames({ program, code }: Parsed): Set<string> {
  const fixed = new Set<string>();
  const functions = new Set<string>();
  for (const node of program.body) {
    if (node.type !== 'ExportNamedDeclaration' && node.type !== 'ExportDefaultDeclaration') continue;
    const { declaration } = node;
    if (declaration?.type === 'FunctionDeclaration' && declaration.id) functions.add(declaration.id.name);
    else if (declaration?.type === 'VariableDeclaration' && declaration.kind === 'const') {
      for (const name of boundNames(declaration)) fixed.add(name);
    }
  }
  // `eval` and escapes can spell a name in ways that no search finds.
  if (functions.size > maxFunctions || /\beval\b|\\u/.test(code)) return fixed;
  for (const name of functions) if (isOnlyCalled(name, code)) fixed.add(name);
  return fixed;
}

function isOnlyCalled(name: string, code: string): boolean {
  return offsetsOfWord(code, name).every((at) => code[at + name.length] === '(');
}
