import type { Phase } from '../../model/errors.js';
import { failureAt } from './failures.js';
import { isObject, offers } from './foreign.js';
import type { Instance } from './instance.js';
import { requireFor } from './requests.js';

/**
 * Refuses a name that TypeScript imports and that is not there. As CommonJS it would only be undefined, and
 * fail when first used. Cycles fill their exports late, so this waits until every module has run.
 */
export function checkRequiredNames(fresh: readonly Instance[], phase: Phase): void {
  for (const instance of fresh) {
    const { script } = instance;
    const { format, imports, requests } = script.shape;
    if (format !== 'commonjs' || imports.length === 0) continue;
    const require = requireFor(instance);
    for (const at of imports) {
      const { specifier } = requests[at.request]!;
      const exports: unknown = require(specifier);
      const name = at.name!;
      // A proxy may answer for names that it does not list.
      if (offers(exports, name) || (Object(exports) as Record<string, unknown>)[name] !== undefined) continue;
      // With interop, the default of what tsc did not compile is the whole of it.
      if (at.maybeType && !(isObject(exports) && exports.__esModule)) continue;
      const why = `${JSON.stringify(specifier)} has no export named ${JSON.stringify(name)}.`;
      throw failureAt('link-failed', phase, { script, at }, why);
    }
  }
}
