// tsc's CommonJS output has no import or export statements left, but says in a regular way what they were.
import type { Imported } from '../../model/shape.js';
import type { Parsed } from './language.js';
import type { Transformed } from './types.js';

const word = String.raw`[\p{ID_Continue}$]+`;
const required = new RegExp(
  String.raw`^(?:const|var) (${word}_\d+) = (__import\w+\()?require\((".*?"|'.*?')\)`,
  'gmu',
);
const exported = new RegExp(String.raw`\bexports\.(${word}) = |\bdefineProperty\(exports, "(${word})"`, 'gu');

/** The names that the module reads from its imports, so that a target can refuse one that is missing. */
function importsOf({ code, locate }: Parsed, source: string, { requests }: Transformed): Imported[] {
  const imports: Imported[] = [];
  for (const [, variable, helper, literal] of code.matchAll(required)) {
    const specifier = literal!.slice(1, -1);
    const request = requests.findIndex((one) => one.kind === 'require' && one.specifier === specifier);
    if (request < 0 || source.includes(variable!)) continue;
    const uses = new RegExp(
      String.raw`(typeof |return )?(?<![\w$.])${variable!.replaceAll('$', '\\$')}\.(${word})`,
      'gu',
    );
    const reads = [...code.matchAll(uses)];
    // Decorator metadata guards a name that may be a type, and a getter passes on one that may be.
    const passedOn = (at: number): boolean => code.endsWith('get: function () { ', at);
    const guarded = reads.filter((read) => read[1] === 'typeof ' || passedOn(read.index));
    const skipped = new Set(guarded.map((read) => read[2]));
    for (const { 1: lead = '', 2: name, index } of reads) {
      // Typings may declare a class that the code does not export, and metadata does without it.
      const line = code.slice(code.lastIndexOf('\n', index), index);
      if (skipped.has(name) || line.includes('__metadata("design:')) continue;
      skipped.add(name);
      // Through the interop helper, a default need not be there.
      const interop = helper !== undefined && name === 'default';
      imports.push({
        request,
        name: name!,
        ...locate(index + lead.length),
        ...(interop && { maybeType: true as const }),
      });
    }
  }
  return imports;
}

/** Adds to a module of tsc's CommonJS output what its source's statements told. */
export function withStatements(transformed: Transformed, parsed: Parsed, source: string): Transformed {
  const names = Array.from(parsed.code.matchAll(exported), (match) => (match[1] ?? match[2])!);
  const complete = names.includes('__esModule') && !/\bexports\s*[.[=,)]|\bexport\s*\*\s*from\b/.test(source);
  const requests = transformed.requests.map((request) => {
    // The `require` that stands for `import()` lies in a callback, where its `.catch` cannot be seen.
    const uses = source.split(request.specifier).slice(1);
    const caught = uses.length > 0 && uses.every((after) => /^['"`]\s*\)\s*\.catch\b/.test(after));
    return caught ? { ...request, optional: true as const } : request;
  });
  const shape = { ...transformed.shape, imports: importsOf(parsed, source, transformed) };
  const exports = names.filter((name) => name !== '__esModule');
  return { ...transformed, requests, shape, exports: complete ? exports : [...exports, 'default', '*'] };
}
