// A workspace's package looks like part of the project, but is a package like any other: it is not pushed.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { dependenciesOf, findInstalled, type Installed, realPath } from '../model/installed.js';
import type { Observer } from './scan.js';
import { codeFile } from './selection.js';

/** A link may lead to a checkout of any size, so only this many of its files and directories are looked at. */
const maxEntries = 5000;

const isCode = (name: string): boolean => codeFile.test(name) || name.endsWith('.json');
const isPassedOver = (name: string): boolean => name.startsWith('.') || name === 'node_modules';

/** The real directory of each linked package among `installed`, and of the linked packages that those depend on. */
export function linkedAmong(installed: ReadonlyMap<string, Installed[]>): Map<string, string> {
  const linked = new Map<string, string>();
  const waiting = [...installed];
  for (const [name, copies] of waiting) {
    for (const { directory } of copies) {
      const real = realPath(directory);
      const isLink = real !== path.join(realPath(path.dirname(directory)), path.basename(directory));
      // pnpm links every package, but to a directory inside node_modules.
      if (!isLink || linked.has(name) || real.split(path.sep).includes('node_modules')) continue;
      linked.set(name, real);
      waiting.push(...findInstalled(dependenciesOf(real)));
    }
  }
  return linked;
}

/** Of a package's code. `folder` is left out, since a package may hold the folder that imports it. */
export function digestOfPackage(root: string, folder: string, observe?: Observer): string {
  const hash = createHash('sha256');
  const waiting = [root];
  for (const [at, file] of waiting.entries()) {
    if (at === maxEntries) break;
    try {
      if (!fs.lstatSync(file).isDirectory()) {
        hash.update(`${path.relative(root, file)}\0`).update(fs.readFileSync(file));
        continue;
      }
      observe?.(file);
      const entries = fs.readdirSync(file, { withFileTypes: true });
      const wanted = entries.filter(
        (it) => !isPassedOver(it.name) && (it.isDirectory() || (it.isFile() && isCode(it.name))),
      );
      for (const next of wanted.map(({ name }) => path.join(file, name)).sort())
        if (next !== folder) waiting.push(next);
    } catch {
      // A file that has gone, or cannot be read, is not code that a target could load.
    }
  }
  return hash.digest('hex');
}
