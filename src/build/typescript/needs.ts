// Tells from a file's text whether the fast compilers could give another result than tsc. A false match
// costs only time, or a warning where the project has no TypeScript.
import { assignsExports, usingDeclaration } from '../transform/language.js';
import type { CompilerOptions, LoadAs } from '../transform/types.js';
import { mayReadConstEnum, type ReadImport } from './const-enums.js';
import { passesOn, withoutProse } from './scanning.js';

export interface Needs {
  commonjs: boolean;
  /** The output may depend on the types of other files. */
  typed: boolean;
  /** The file has syntax that each compiler lowers in its own way. */
  lowered: boolean;
  /** What may differ if the file is built without TypeScript. */
  doubts: string[];
}

const decorator = /(?<![\p{ID_Continue}$`/])@[\p{ID_Start}_$(]/u;
/** A member whose value names something. The fast compilers cannot work it out, and misnumber the next ones. */
const computedEnum = /\benum\s+[\p{ID_Continue}$]+\s*\{[^}]*=[^,}]*(?<![\w.])[\p{ID_Start}_$]/u;
/** The fast compilers do not let one block of a namespace see what another exports. */
const mergedNamespace = /\b(?:namespace|module)\s+([\w$]+)[\w$.]*\s*\{[^]*\b(?:namespace|module)\s+\1[\s.{]/;

/** `major` is the version of the project's TypeScript, if it has one. Before 6, no `target` means ES5 and so CommonJS. */
export async function needsOf(
  text: string,
  loadAs: LoadAs,
  options: CompilerOptions,
  read: ReadImport,
  major: number | undefined,
): Promise<Needs> {
  const code = withoutProse(text);
  const node = /^node/i.test(String(options.module));
  const defaultsToEs5 = options.target === undefined && (major ?? 5) < 6 && !node;
  const es5 = defaultsToEs5 || /^es[35]$/i.test(String(options.target));
  const emitsCommonJs = node || (options.module ? /^commonjs$/i.test(String(options.module)) : es5);
  const commonjs =
    loadAs === 'commonjs' || (loadAs === 'detect' && (emitsCommonJs || assignsExports(text, loadAs)));

  const imports = /\bimport\b(?!\s+type\b|\s*\.)|\bfrom\s*''/.test(
    code.replace(/\bimport\s+type\b[^']*''/g, ''),
  );
  const decorated = decorator.test(code);
  const metadata = decorated && options.emitDecoratorMetadata === true;
  const enums = await mayReadConstEnum(text, code, read, major === undefined);
  const computed = computedEnum.test(code);
  const merged = mergedNamespace.test(code);
  const fields = defaultsToEs5 && options.useDefineForClassFields === undefined && /\bclass\b/.test(code);
  const lowered = decorated || fields || merged || usingDeclaration.test(code);
  const doubts = [
    ...(commonjs && imports ? ['the order and interop of CommonJS imports'] : []),
    ...(metadata ? ['decorator metadata'] : []),
    ...(enums ? ['const enums from other files'] : []),
    ...(computed ? ['enum members that are computed'] : []),
    ...(merged ? ['namespaces that are declared twice'] : []),
    ...(fields ? ['class fields, for which tsconfig names no target'] : []),
  ];
  const typed = metadata || enums || computed || ((commonjs || lowered) && passesOn.test(code));
  return { commonjs, typed, lowered, doubts };
}
