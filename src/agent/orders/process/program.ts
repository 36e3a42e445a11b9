import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { RootswapError } from '../../../model/errors.js';

/** A program beside this file, unless it runs as source or from inside an application's bundle. */
export function program(name: 'child' | 'reaper', neededBy = "isolation: 'process'"): string {
  // A CommonJS bundle has no import.meta.
  const here = import.meta.url ? fileURLToPath(import.meta.url) : __filename;
  const beside = path.join(path.dirname(here), `${name}.js`);
  if (beside.includes('/agent/orders/process/') && fs.existsSync(beside)) return beside;
  try {
    const manifest = createRequire(here).resolve('rootswap/package.json');
    return path.join(manifest, `../dist/src/agent/orders/process/${name}.js`);
  } catch {
    const message = `${neededBy} needs the package rootswap installed where ${here} can find it.`;
    throw new RootswapError('order-refused', 'order', message);
  }
}
