// Builds the last release from git, with the packages of its own lockfile.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

const commit = 'dd5e019698a703c90ac68afc141f538448906202';
const projectDir = path.resolve(import.meta.dirname, '../..');
/** Kept between runs. Its packages hold native code, so each platform has its own. */
export const releaseDir = path.join(
  projectDir,
  `.work/release-${commit.slice(0, 7)}-${process.platform}-${process.arch}`,
);

const git = (...args) => spawnSync('git', args, { cwd: projectDir, encoding: 'utf8' });

function requireCommit() {
  if (git('cat-file', '-e', `${commit}^{commit}`).status === 0) return;
  const remedy =
    git('rev-parse', '--is-shallow-repository').stdout?.trim() === 'true'
      ? 'This clone is shallow: run `git fetch --unshallow`.'
      : 'It needs git, and a clone with the whole history.';
  throw new Error(`npm run compat builds the release from commit ${commit}, which is not here. ${remedy}`);
}

export function setup() {
  if (fs.existsSync(releaseDir)) return;
  requireCommit();
  console.log(`Building the release in ${path.relative(projectDir, releaseDir)}.`);
  fs.mkdirSync(path.dirname(releaseDir), { recursive: true });
  // The folder gets its name only when it is whole, so an interrupted build is never taken for a cached one.
  const draft = fs.mkdtempSync(`${releaseDir}-`);
  const run = (program, ...args) => execFileSync(program, args, { cwd: draft, stdio: ['ignore', 2, 2] });
  try {
    run('git', '-C', projectDir, 'archive', '--output', path.join(draft, 'release.tar'), commit);
    run('tar', '-xf', 'release.tar');
    // The inspector's page and the type declarations are not built, and only they need development packages.
    run('npm', 'ci', '--omit=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error');
    run(process.execPath, '-e', "import('./scripts/compile.mjs').then(({ compile }) => compile())");
    fs.renameSync(draft, releaseDir);
  } finally {
    fs.rmSync(draft, { recursive: true, force: true });
  }
}
