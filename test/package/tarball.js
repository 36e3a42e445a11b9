// These copy the project's tracked files and run npm, as a newcomer would. They need the package registry or its cache.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect } from 'vitest';
import { folder } from '../support/folder.js';
import { finish, project } from '../support/launch.js';

export const slow = { timeout: 600_000 };
export const env = { npm_config_prefer_offline: 'true', npm_config_audit: 'false', npm_config_fund: 'false' };
export const git = (cwd, ...args) => execFileSync('git', args, { cwd, encoding: 'utf8' });

export async function succeed(cwd, program, ...args) {
  const { code, text } = await finish(args, { program, cwd, env });
  expect(code, text).toBe(0);
  return text;
}

/** What a clone of the working tree would hold. */
export function clone() {
  const dir = folder();
  const files = git(project, 'ls-files', '-z', '--cached', '--others', '--exclude-standard').split('\0');
  for (const file of files.filter((file) => file && fs.existsSync(path.join(project, file)))) {
    fs.cpSync(path.join(project, file), path.join(dir, file));
  }
  return dir;
}

/** Packs a clone, since packing empties dist/, which other tests are using. Gives the tarball's path. */
export async function pack() {
  const dir = clone();
  fs.rmSync(path.join(dir, 'node_modules'), { force: true });
  fs.symlinkSync(path.join(project, 'node_modules'), path.join(dir, 'node_modules'));
  await succeed(dir, 'npm', 'pack');
  return path.join(
    dir,
    fs.readdirSync(dir).find((name) => name.endsWith('.tgz')),
  );
}
