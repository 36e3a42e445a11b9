// transform/ turns one source file into an artifact for the Node engine.
import { type Artifact, type ModuleEntry, sealArtifact } from '../../model/artifact.js';
import { invariant } from '../../model/errors.js';
import { hotSpecifier, type Shape, shapeVersion } from '../../model/shape.js';
import { decodeLossy, decodeText } from '../../model/text.js';
import { withStatements } from './emitted.js';
import { misreadFailure, misreadLiteral } from './encoding.js';
import { checkJson } from './json.js';
import { parseModule } from './language.js';
import { lineIndex, syntaxFailure } from './positions.js';
import { rewrite } from './rewrite.js';
import type { Resolution, Transformed, TransformInput } from './types.js';

export * from './types.js';

/**
 * Compiles one file. The result depends on `input` alone, so it can be cached and made in a worker.
 * Rejects with a `build-failed` RootswapError that has the module, location and code frame.
 */
export async function transformModule(input: TransformInput): Promise<Transformed> {
  const { name, source, loadAs } = input;
  if (loadAs === 'bytes') return dataModule(name, source, loadAs);
  const exact = decodeText(source);
  // A file in a legacy encoding is good as bytes. Whoever asks for its text is refused.
  if (loadAs === 'text') return dataModule(name, source, exact === undefined ? 'bytes' : 'text');
  const text = exact ?? decodeLossy(source);
  if (text[0] === '\0' || text[1] === '\0') {
    const why = 'The file seems to be UTF-16 without a byte order mark. Save it as UTF-8.';
    throw syntaxFailure(name, '', { line: 1, column: 1 }, why);
  }
  // An artifact's source is always read as UTF-8, so a UTF-16 file is converted here.
  const utf8 = source[0] === 0xff || source[0] === 0xfe ? Buffer.from(text) : source;
  if (loadAs === 'json') {
    if (exact === undefined) throw misreadFailure(name, text, lineIndex(text)(text.indexOf('\uFFFD')));
    checkJson(name, text);
    return dataModule(name, utf8, loadAs);
  }
  const parsed = await parseModule(input, text);
  const misread = exact !== undefined ? undefined : misreadLiteral(parsed.program, parsed.code);
  if (misread !== undefined) throw misreadFailure(name, text, parsed.locate(misread));
  const { requests, computed, shape, code, sourceMap } = rewrite(parsed);
  const transformed = { name, source: utf8, requests, computed, shape, code, sourceMap };
  return input.emitted?.commonjs ? withStatements(transformed, parsed, text) : transformed;
}

function dataModule(name: string, source: Uint8Array, format: Shape['format']): Transformed {
  const bindings = { imports: [], locals: [], fixed: [], reexports: [], stars: [] };
  const shape = {
    version: shapeVersion,
    format,
    ...bindings,
    typescript: false,
    interop: false,
    resolves: false,
    async: false,
    quiet: true,
  };
  return { name, requests: [], computed: false, shape, code: '', sourceMap: '', source };
}

/** Wires a transformed module. `resolutions[i]` answers `requests[i]`. It costs one hash of the artifact. */
export function sealModule(
  { name, requests, computed, shape, code, sourceMap, source, exports: listed }: Transformed,
  resolutions: readonly Resolution[],
): { artifact: Artifact; entry: ModuleEntry } {
  invariant(resolutions.length === requests.length, 'one resolution for each request');
  const targets = resolutions.map((target, index): Resolution => {
    if (requests[index]!.specifier === hotSpecifier) return { name: hotSpecifier, wiring: 'original' };
    return target && { name: target.name, wiring: target.wiring };
  });
  const exports = [...shape.locals, ...shape.reexports.filter(([, from]) => targets[from.request])].map(
    ([exported]) => exported,
  );
  if (shape.format !== 'esm') exports.push('default');
  if (shape.format === 'commonjs' || shape.stars.length > 0) exports.push('*');
  const dependencies = targets.filter((target) => target !== null);
  const meta: Shape = { ...shape, computed, requests, targets };
  return sealArtifact({
    engine: 'node',
    name,
    exports: listed ?? exports,
    dependencies,
    meta,
    code,
    sourceMap,
    source,
  });
}
