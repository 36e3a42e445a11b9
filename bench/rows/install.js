import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { scratch } from '../support.js';

const npm = (cwd, ...args) => execFileSync('npm', args, { cwd, stdio: ['ignore', 'ignore', 'inherit'] });

/** esbuild's install links its binary to a second name, so a file counts once for each inode. */
function megabytesIn(dir) {
  const stats = fs.readdirSync(dir, { recursive: true }).map((name) => fs.lstatSync(path.join(dir, name)));
  const sizes = new Map(stats.filter((stat) => stat.isFile()).map(({ ino, size }) => [ino, size]));
  return [...sizes.values()].reduce((sum, size) => sum + size, 0) / 1e6;
}

/** What installing the packed tarball puts into a new project. */
export function install() {
  const packed = scratch();
  npm(path.join(import.meta.dirname, '../..'), 'pack', '--silent', '--pack-destination', packed);
  const tarball = path.join(packed, fs.readdirSync(packed)[0]);
  const measure = (...flags) => {
    const dir = scratch();
    fs.writeFileSync(path.join(dir, 'package.json'), '{}');
    npm(dir, 'install', '--silent', '--prefer-offline', '--no-audit', ...flags, tarball);
    return megabytesIn(path.join(dir, 'node_modules'));
  };
  return { whole: measure(), agent: measure('--omit=optional', '--ignore-scripts') };
}
