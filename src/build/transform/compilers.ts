// The tools that turn TypeScript and JSX into JavaScript. Each is loaded when a file first needs it.
import type { TransformFailure, TransformOptions } from 'esbuild';
import { messageOf } from '../../model/errors.js';
import { missingNative } from '../../model/native.js';
import { metadataHelpers, withMetadata } from './metadata.js';
import { syntaxFailure } from './positions.js';
import type { CompilerOptions } from './types.js';

let stripper: typeof import('@swc/wasm-typescript') | undefined;

/** Overwrites types with spaces, as Node does. Undefined where that is not enough, or the text is wrong. */
export async function stripTypes(text: string): Promise<string | undefined> {
  stripper ??= await import('@swc/wasm-typescript');
  try {
    return stripper.transformSync(text, { mode: 'strip-only' }).code;
  } catch {
    return undefined;
  }
}

export function definesClassFields({ useDefineForClassFields, target }: CompilerOptions): boolean {
  if (typeof useDefineForClassFields === 'boolean') return useDefineForClassFields;
  return !/^es([356]|201\d|202[01])$/i.test(String(target));
}

/** All that a declaration file has to offer at run time, each part where it stood. */
export function constEnumsOf(text: string): string {
  const parts = text.split(/(^export +(?:declare +)?const +enum\b[^]*?\})/m);
  return parts.map((part, index) => (index % 2 === 1 ? part : part.replace(/./g, ' '))).join('');
}

export interface Language {
  typescript: boolean;
  jsx: boolean;
  commonjs: boolean;
  options: CompilerOptions;
}

export interface Lowered {
  code: string;
  mappings: string;
  metadata: boolean;
}

/** Positions must lead to the file that was pushed, not to whatever that was compiled from. */
function withoutMapComment(text: string): string {
  return text.replace(/^\/\/[#@](?= sourceMappingURL=.*\s*(?![^]))/m, '// ');
}

/** esbuild calls a class that names itself `_A`, and a name that hides another `A2`. */
const renamed =
  /\b(?:class|function\*?)\s+(_?[\p{ID_Continue}$]+)|([\p{ID_Continue}$]+\d) [?|&]*= (?=class\b|function\b|async\b|\(|[\w$]+ =>)/gu;

function mayHaveRenamed(code: string, source: string): boolean {
  const words = new Set(source.match(/[\p{ID_Continue}$]+/gu));
  const isNew = (name: string): boolean => /^_|\d$/.test(name) && !words.has(name);
  return (
    // Lowering moves an unnamed class into a temporary variable, whose name it would take.
    /\b_[a-z]+\d* = class\b|_default = (?:class|function)\b/.test(code) ||
    [...code.matchAll(renamed)].some((match) => isNew(match[1] ?? match[2]!))
  );
}

/** Compiles what has to become other code: enums, namespaces, decorators, `using`, JSX. */
export async function lower(
  name: string,
  text: string,
  language: Language,
  extra: Pick<TransformOptions, 'platform' | 'supported'> = {},
): Promise<Lowered> {
  const { typescript, jsx, commonjs, options } = language;
  const { transform } = await import('esbuild');
  const word = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
  const classic =
    options.jsx === 'react' ||
    /@jsx\s/.test(text) ||
    (options.jsxFactory !== undefined && !String(options.jsx).startsWith('react-jsx'));
  const metadata =
    typescript &&
    options.experimentalDecorators === true &&
    options.emitDecoratorMetadata === true &&
    /@[\w$(]/.test(text);
  const input = metadata
    ? await withMetadata(name, text, { jsx, options, assigns: !definesClassFields(options) })
    : withoutMapComment(text);
  const run = (keepNames: boolean) =>
    transform(input, {
      keepNames,
      banner: metadata && input.includes('babelHelpers.') ? metadataHelpers : undefined,
      loader: typescript && !metadata ? (jsx ? 'tsx' : 'ts') : jsx ? 'jsx' : 'js',
      format: commonjs ? 'cjs' : undefined,
      target: 'es2024',
      ...extra,
      supported: { 'import-attributes': true, ...extra.supported },
      charset: 'utf8',
      sourcemap: 'external',
      sourcesContent: false,
      logLevel: 'silent',
      treeShaking: false,
      tsconfigRaw: {
        compilerOptions: {
          experimentalDecorators: options.experimentalDecorators === true,
          useDefineForClassFields: definesClassFields(options),
          verbatimModuleSyntax: options.verbatimModuleSyntax === true,
          jsx: classic ? 'react' : 'react-jsx',
          jsxFactory: word(options.jsxFactory),
          jsxFragmentFactory: word(options.jsxFragmentFactory),
          jsxImportSource: word(options.jsxImportSource),
        },
      },
    });
  try {
    let { code, map } = await run(false);
    // Keeping names puts calls to a helper inside functions, which shows in their text, so it is not the rule.
    if (mayHaveRenamed(code, input)) ({ code, map } = await run(true));
    return { code, mappings: (JSON.parse(map) as { mappings: string }).mappings, metadata };
  } catch (error) {
    if (
      /@esbuild\/|^Unsupported platform/.test(messageOf(error)) &&
      !(error as Partial<TransformFailure>).errors
    )
      throw missingNative('The compiler esbuild', error, 'build-failed', 'build');
    const [first] = (error as Partial<TransformFailure>).errors ?? [];
    const { line = 1, column = 0, lineText = '' } = first?.location ?? {};
    // esbuild counts columns in bytes.
    const at = { line, column: Buffer.from(lineText).toString('utf8', 0, column).length + 1 };
    throw syntaxFailure(name, text, at, first?.text ?? messageOf(error));
  }
}
