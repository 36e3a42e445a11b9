import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { cli, finish } from '../support/launch.js';

const require = createRequire(import.meta.url);

/** Two real releases of one package. */
export const semver = { old: 'semver-6', new: 'semver' };
export const versionOf = (release) => require(`${release}/package.json`).version;

/** Installs a release as `semver`, in place of any other. */
export function install(dir, release) {
  const to = path.join(dir, 'node_modules/semver');
  fs.rmSync(to, { recursive: true, force: true });
  fs.cpSync(path.dirname(require.resolve(`${release}/package.json`)), to, { recursive: true });
  return dir;
}

/** A git repository on the branch `main`, with `files` committed by Ada. */
export function repository(files) {
  const dir = folder(files);
  const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_NOSYSTEM: '1' };
  const identity = ['-c', 'user.name=Ada Løvelace', '-c', 'user.email=ada@example.com'];
  const git = (...args) =>
    execFileSync('git', [...identity, ...args], { cwd: dir, env, encoding: 'utf8', stdio: 'pipe' }).trim();
  const commit = () => (git('add', '-A'), git('commit', '-m', 'A commit'), git('rev-parse', 'HEAD'));
  git('init', '-b', 'main');
  return { dir, git, commit, first: commit() };
}

/** A fleet, and the command line pointed at it from `cwd`. */
export async function fleetWithCli(cwd, options) {
  const parts = await fleet(options);
  const operator = await parts.orchestrator.createToken({ role: 'operator', name: 'deploy' });
  const env = { ROOTSWAP_URL: parts.url, ROOTSWAP_TOKEN: operator, ROOTSWAP_REGISTRY: 'shop' };
  return { ...parts, env, operator, rootswap: (...args) => finish([cli, ...args], { cwd, env }) };
}
