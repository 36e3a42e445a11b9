// Source text to a JavaScript syntax tree, by the cheapest way that is right for it.
import { decode } from '@jridgewell/sourcemap-codec';
import { type ESTree, isParseError, parse } from 'meriyah';
import { messageOf } from '../../model/errors.js';
import { type Position, throughMappings } from '../../model/shape.js';
import { constEnumsOf, definesClassFields, lower, type Lowered, stripTypes } from './compilers.js';
import { lineIndex, syntaxFailure } from './positions.js';
import { declaredIn } from './scope.js';
import type { TransformInput } from './types.js';

type Format = 'esm' | 'commonjs';

interface Tree {
  program: ESTree.Program;
  format: Format;
}

interface Fault {
  offset: number;
  why: string;
}

export interface Parsed extends Tree {
  /** JavaScript, of which `program` is the tree. */
  code: string;
  /** From `code` to the source. Absent when every position is the same in both. */
  mappings: string | undefined;
  /** Where an offset of `code` lies in `code` itself. */
  inCode(offset: number): Position;
  /** Where an offset of `code` lies in the source. */
  locate(offset: number): Position;
  typescript: boolean;
  interop: boolean;
  /** Imports that no value uses are still to be dropped, as tsc drops them. */
  elides: boolean;
  /** Decorator metadata may name imported types. */
  metadata: boolean;
  /** An ES module that tsc would give `require`, `module`, `exports`, `__dirname` and `__filename`. */
  hasRequire: boolean;
  /** tsc wrote it, and has put "use strict" where that belongs. */
  emitted: boolean;
}

/** Syntax that the oldest supported Node lacks. A false match costs only time. */
export const usingDeclaration = /\busing[ \t]+[\p{ID_Continue}$]+\s*(?:[=:]|of\b)/u;
const decorator = /^[ \t]*(?:export\s+(?:default\s+)?)?@[\p{ID_Start}_$(]/mu;

export async function parseModule(input: TransformInput, source: string): Promise<Parsed> {
  const { name, compilerOptions: options = {} } = input;
  const typescript = /\.([cm]?ts|tsx)$/.test(name);
  let text = source.startsWith('#!') ? `//${source.slice(2)}` : source;
  if (/\.d\.[cm]?ts$/.test(name)) text = constEnumsOf(text);
  // tsc would have inlined such an enum's values. One file cannot, so the enum has to exist.
  if (typescript) text = text.replace(/^(export +)?declare(?= +const +enum\b)/gm, '$1       ');
  const loadAs = typescript && assignsExports(text, input.loadAs) ? 'commonjs' : input.loadAs;
  const emitted = input.emitted !== undefined;
  const interop = typescript && loadAs === 'detect';
  const hasRequire =
    typescript &&
    (/\bimport\s+\S+\s*=\s*require\b/.test(text) || (loadAs === 'detect' && !text.includes('import.meta')));
  // Field by field: a spread gives each result a shape of its own in V8, which slows all that reads it.
  const parsed = ({ program, format }: Tree, code: string, inCode: Parsed['locate']): Parsed => ({
    program,
    format,
    code,
    mappings: undefined,
    inCode,
    locate: inCode,
    typescript,
    interop,
    elides: false,
    metadata: false,
    hasRequire,
    emitted,
  });

  const compiled = (lowered: Lowered, as: TransformInput['loadAs']): Parsed => {
    const inCode = lineIndex(lowered.code);
    const mappings = decode(lowered.mappings);
    const locate = (offset: number): Position =>
      throughMappings(mappings, inCode(offset)) ?? { line: 1, column: 1 };
    const tree = parseAs(lowered.code, as, typescript);
    if ('why' in tree) throw syntaxFailure(name, source, locate(tree.offset), tree.why);
    return Object.assign(parsed(tree, lowered.code, inCode), lowered, { locate });
  };
  if (input.emitted) {
    const { code, mappings, commonjs } = input.emitted;
    const metadata = options.emitDecoratorMetadata === true;
    return compiled({ code: code.replace(/^#!/, '//'), mappings, metadata }, commonjs ? 'commonjs' : loadAs);
  }

  let jsx = name.endsWith('x');
  const needsLowering =
    jsx ||
    usingDeclaration.test(text) ||
    (typescript && !definesClassFields(options) && /\bclass\b/.test(text));
  let code = needsLowering ? undefined : typescript ? await stripTypes(text) : text;
  if (code !== undefined) {
    let tree = parseAs(code, loadAs, typescript);
    if ('why' in tree && /['"]\s*assert\s*\{/.test(code)) {
      code = code.replace(/(?<=\bfrom\s*['"][^'"\n]*['"]\s*)assert(?=\s*\{)/g, 'with  ');
      tree = parseAs(code, loadAs, typescript);
    }
    const locate = lineIndex(code);
    if (!('why' in tree)) {
      if (!(typescript && mayExportType(tree.program))) {
        const elides = typescript && options.verbatimModuleSyntax !== true;
        return Object.assign(parsed(tree, code, locate), { elides });
      }
    } else if (!typescript) {
      jsx = /^<[\w>]/.test(code.slice(tree.offset, tree.offset + 2));
      if (!jsx && !decorator.test(code)) throw syntaxFailure(name, source, locate(tree.offset), tree.why);
    }
  }

  const lowered = await lower(name, text, { typescript, jsx, commonjs: loadAs === 'commonjs', options });
  return compiled(lowered, loadAs);
}

/** TypeScript may use `import` statements and still export the CommonJS way. */
export function assignsExports(text: string, loadAs: TransformInput['loadAs']): boolean {
  if (/^[ \t]*export\s*=/m.test(text)) return true;
  const declares = /^[ \t]*export\s+(?!type\b|interface\b|\{\s*\})/m.test(text);
  return loadAs === 'detect' && !declares && /^(module\.exports|exports\.\w+)[\w.]*\s*=/m.test(text);
}

function parseAs(code: string, loadAs: TransformInput['loadAs'], typescript: boolean): Tree | Fault {
  if (loadAs !== 'detect') return attempt(code, loadAs === 'commonjs' ? 'commonjs' : 'esm');
  // A file of types has no syntax left to go by.
  const leansEsm = typescript && !/\bmodule\.exports\b|\bexports[.[]/.test(code);
  const esmFirst = leansEsm || /^[ \t]*(?:import|export)\b/m.test(code);
  const first = attempt(code, esmFirst ? 'esm' : 'commonjs');
  if (!('why' in first)) {
    const declares = first.program.body.some(({ type }) => /^(Import|Export)/.test(type));
    if (!esmFirst || leansEsm || declares) return first;
  }
  const second = attempt(code, esmFirst ? 'commonjs' : 'esm');
  if (!('why' in second)) return second;
  return 'why' in first && second.offset > first.offset ? second : first;
}

function attempt(code: string, format: Format): Tree | Fault {
  try {
    const program = parse(code, {
      sourceType: format === 'esm' ? 'module' : 'commonjs',
      ranges: { start: true, end: true },
      lexical: true,
      webcompat: true,
      // The target's Node judges patterns: the builder's may be older.
      validateRegex: false,
    });
    return { program, format };
  } catch (error) {
    if (isParseError(error)) return { offset: error.start, why: error.description };
    return { offset: 0, why: `The file cannot be parsed: ${messageOf(error)}` };
  }
}

/** `export default Name` of an interface survives stripping, and only a compiler knows to drop it. */
function mayExportType(program: ESTree.Program): boolean {
  return program.body.some(
    (node) =>
      node.type === 'ExportDefaultDeclaration' &&
      node.declaration.type === 'Identifier' &&
      !declaredIn(program).has(node.declaration.name),
  );
}
