import { type Positions, shapeVersion } from '../../model/shape.js';
import { rewriteBody } from './body.js';
import { createRequireUses } from './create-require.js';
import { findBindings, rewriteDeclarations } from './declarations.js';
import { Draft } from './draft.js';
import { fixedNames } from './fixed.js';
import { findFlow } from './flow/index.js';
import type { Parsed } from './language.js';
import { serverPrologue } from './listening.js';
import { requireVariables } from './require.js';
import type { Transformed } from './types.js';

/** Turns a module into a script, in the form that `Shape` describes. */
export function rewrite(parsed: Parsed): Omit<Transformed, 'name' | 'source'> {
  const { format, typescript, interop, mappings } = parsed;
  const draft = new Draft(parsed, requireVariables(parsed));
  draft.computed = createRequireUses(parsed).escapes;
  findBindings(draft);
  rewriteBody(draft);
  const { imports, locals, reexports, stars, importVariables, exportVariables, setup } =
    rewriteDeclarations(draft);
  const names = fixedNames(parsed);
  const fixed = exportVariables.flatMap((variable, reader) => (names.has(variable) ? reader : []));
  const { runtime, requests, computed, resolves, async, quiet } = draft;

  // Captured, the runtime lives as long as any function of the module, and with it the source map.
  const hold = `${serverPrologue(draft)}()=>${runtime}`;
  // The brackets make V8 compile the function at once, rather than scan it now and parse it later.
  let prologue: string;
  if (format === 'commonjs') {
    const wrapper = 'exports,require,module,__filename,__dirname';
    // The inner function lets the module's own directives come first.
    let [outer, inner] = ['', typescript && !parsed.emitted ? '"use strict";' : ''];
    // Older agents take `module.exports` for the default export, unless they are given a reader of the real one.
    if (parsed.emitted && interop && /\bexports\.default = |\(exports, "default"/.test(parsed.code)) {
      locals.push(['default', 0]);
      outer = `let ${runtime}module;${runtime}.export([()=>${runtime}module?.exports.default]);`;
      inner = `"use strict";${runtime}module=module;`;
    }
    prologue = `(function(${runtime}){${hold};${outer}return(function(${wrapper}){${inner}`;
  } else {
    const readers = exportVariables.map((variable) => `()=>${variable}`).join();
    const commonjs =
      parsed.hasRequire && /\b(require|module|exports|__dirname|__filename)\b/.test(parsed.code);
    prologue =
      `"use strict";(function(${runtime}){${hold};` +
      (commonjs
        ? `const{require,module,__dirname,__filename}=${runtime}.commonjs;let{exports}=module;`
        : '') +
      `return(${async ? 'async ' : ''}function*(){${setup}${runtime}.export([${readers}]);` +
      `const[${importVariables.join()}]=yield;yield;`;
  }
  const { code, shifts } = draft.edits.apply(prologue, `\n${async ? `;${runtime}.end()` : ''}})})`);
  const positions: Positions = mappings === undefined ? { shifts } : { shifts, mappings };
  const flow = findFlow(draft);
  const shape: Transformed['shape'] = {
    version: shapeVersion,
    format,
    imports,
    locals,
    reexports,
    stars,
    fixed,
    typescript,
    interop,
    resolves,
    async,
    quiet,
    flow,
  };
  if (draft.listens) shape.listens = true;
  return { requests, computed, shape, code, sourceMap: JSON.stringify(positions) };
}
