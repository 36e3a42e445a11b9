// Tells from a file's text whether the fast compilers could give another result than tsc. A false match
// costs only time, or a warning where the project has no TypeScript.
import { stripTypes } from '../transform/compilers.js';
import { assignsExports, usingDeclaration } from '../transform/language.js';
import type { CompilerOptions, LoadAs } from '../transform/types.js';

export interface Needs {
  commonjs: boolean;
  /** The output may depend on the types of other files. */
  typed: boolean;
  /** It has syntax that each compiler lowers in its own way. */
  lowered: boolean;
  /** What may differ if the file is built without TypeScript. */
  doubts: string[];
}

const prose =
  /(?<![^\s;{(])(?:\/\*[^]*?\*\/|\/\/.*)|('[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*")/g;
const decorator = /(?<![\p{ID_Continue}$`/])@[\p{ID_Start}_$(]/u;
/** Only types tell whether these pass on a value. */
const passesOn =
  /\bexport\s*(?:\{\s*[^\s}]|import\b|(?:default\s|=)\s*[\w$.]+\s*(?:;|$))|\bimport\s+[\w$]+\s*=(?!\s*require\b)/m;
/** `a.b.c` or `a['b']`, but no call: an enum's member cannot be called. */
const memberRead =
  /(?<![\p{ID_Continue}$#]|[^.]\.)([\p{ID_Start}_$][\p{ID_Continue}$]*)((?:\s*\??\.\s*[\p{ID_Continue}$]+|\[\s*''\s*\])+)(\s*\()?/gu;

/** Gives the text of the folder's module that a specifier leads to, if it leads to one. */
export type ReadImport = (specifier: string) => string | undefined;

const withoutProse = (text: string): string => text.replace(prose, (_, quote) => (quote ? "''" : ' '));
const mentions = (text: string, before: string, name: string): boolean =>
  new RegExp(`${before}(?<![\\w$])${name.replaceAll('$', '\\$')}(?![\\w$])`).test(text);

/** The names, declared elsewhere, of what is read like an enum: by a path with a capital letter in it. */
function enumLike(code: string, text: string, read: ReadImport): string[] {
  const imports = (text.match(/\bimport\b[^'"`;(]*(?:\(\s*)?['"][^'"\n]*/g) ?? []).filter(
    (statement) => !/['"]node:/.test(statement),
  );
  const names = new Set<string>();
  for (const [, head, rest, call] of code.matchAll(memberRead)) {
    const members = call ? rest!.replace(/\.[^.]*$/, '') : rest!;
    if (members !== '' && /(?:^|\.\s*)\p{Lu}/u.test(head + members)) names.add(head!);
  }
  return [...names].filter((name) => {
    const statement = imports.find((one) => mentions(one.replace(/['"].*/, ''), '', name));
    if (statement !== undefined) {
      const other = read(statement.replace(/^[^'"]*./, ''));
      return other === undefined || /\bconst\s+enum\b|\bexport\s*\*/.test(other) || passesOn.test(other);
    }
    if (!/^\p{Lu}/u.test(name) || name in globalThis) return false;
    return !mentions(text, String.raw`\b(?:class|const|let|var|function|enum|namespace)\s+`, name);
  });
}

async function mayReadConstEnum(text: string, code: string, read: ReadImport): Promise<boolean> {
  if (enumLike(code, text, read).length === 0) return false;
  // Most such paths are types, such as `NodeJS.Timeout`.
  const stripped = await stripTypes(text);
  return stripped === undefined || enumLike(withoutProse(stripped), text, read).length > 0;
}

/** `major` is the version of the project's TypeScript. Before 6, no `target` means ES5 and so CommonJS. */
export async function needsOf(
  text: string,
  loadAs: LoadAs,
  options: CompilerOptions,
  read: ReadImport,
  major = 5,
): Promise<Needs> {
  const code = withoutProse(text);
  const node = /^node/i.test(String(options.module));
  const defaultsToEs5 = options.target === undefined && major < 6 && !node;
  const es5 = defaultsToEs5 || /^es[35]$/i.test(String(options.target));
  const emitsCommonJs = node || (options.module ? /^commonjs$/i.test(String(options.module)) : es5);
  const commonjs =
    loadAs === 'commonjs' || (loadAs === 'detect' && (emitsCommonJs || assignsExports(text, loadAs)));

  const imports = /\bimport\b(?!\s+type\b|\s*\.)|\bfrom\s*''/.test(
    code.replace(/\bimport\s+type\b[^']*''/g, ''),
  );
  const decorated = decorator.test(code);
  const metadata = decorated && options.emitDecoratorMetadata === true;
  const enums =
    (imports && /\benum\s/.test(code) && /\benum\s[^}]*=\s*[^\s\d'-]/.test(code)) ||
    (await mayReadConstEnum(text, code, read));
  const fields = defaultsToEs5 && options.useDefineForClassFields === undefined && /\bclass\b/.test(code);
  const lowered = decorated || fields || usingDeclaration.test(code);
  const doubts = [
    ...(commonjs && imports ? ['the order and interop of CommonJS imports'] : []),
    ...(metadata ? ['decorator metadata'] : []),
    ...(enums ? ['const enums from other files'] : []),
    ...(fields ? ['class fields, for which tsconfig names no target'] : []),
  ];
  const typed = metadata || enums || ((commonjs || lowered) && passesOn.test(code));
  return { commonjs, typed, lowered, doubts };
}
