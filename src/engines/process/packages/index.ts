// packages/ gives a generation's directory its node_modules, linked from base or newly installed.
import fs from 'node:fs';
import path from 'node:path';
import { sha256 } from '../../../model/digest.js';
import { type Failure, RootswapError } from '../../../model/errors.js';
import {
  codeOf,
  entriesOf,
  erase,
  eraseSlowly,
  ifThere,
  makeParent,
  statOf,
  uniqueName,
} from '../directories/disk.js';
import { type BundleFile, Tree } from '../directories/tree.js';
import type { Workspace } from '../directories/workspace.js';
import { installCommand, runInstall } from './install.js';
import { linkPackages } from './link.js';

/** Installs that no generation uses are kept for rollbacks, up to this many. */
const unusedInstalls = 3;
const settings = ['.npmrc', '.yarnrc', '.yarnrc.yml'];

/** A checkout on Windows has the same lockfile with other line ends. */
const textOf = (bytes: Uint8Array): string => new TextDecoder().decode(bytes).replaceAll('\r\n', '\n');

/** Gives each generation its `node_modules`: those of base, or an install of its own lockfile. */
export class Packages {
  readonly #base: string;
  readonly #workspace: Workspace;
  readonly #install: boolean;
  readonly #cache: string;
  /** A file in this supervisor's run directory tells all supervisors that a generation uses an install. */
  readonly #uses = new Map<Tree, { mark: string; installed: string }>();

  constructor(base: string, workspace: Workspace, install: boolean) {
    this.#base = base;
    this.#workspace = workspace;
    this.#install = install;
    this.#cache = path.join(workspace.root, 'packages');
  }

  /** Returns warnings. */
  async provide(
    tree: Tree,
    files: ReadonlyMap<string, BundleFile>,
    signal: AbortSignal,
    timeoutMs?: number,
  ): Promise<Failure[]> {
    const warning = (message: string): Failure[] => [{ code: 'link-failed', phase: 'prepare', message }];
    const lockfile = files.get(tree.description.lockfile?.name ?? '');
    if (!lockfile) {
      linkPackages(tree, this.#base);
      return this.#install
        ? warning(
            `The push has no lockfile, so --install has nothing to install. The packages of ${this.#base} are used.`,
          )
        : [];
    }
    const text = textOf(lockfile.bytes);
    const local = ifThere(() => textOf(fs.readFileSync(path.join(this.#base, lockfile.name))));
    if (!this.#install || (text === local && fs.existsSync(path.join(this.#base, 'node_modules')))) {
      linkPackages(tree, this.#base);
      if (text === local) return [];
      const how = local === undefined ? `is not in ${this.#base}` : `differs from the one in ${this.#base}`;
      return warning(
        `The pushed ${lockfile.name} ${how}, whose packages are used. Install the new ones there, or run rootswap supervise with --install.`,
      );
    }

    // Native addons are built for one version of Node and one kind of machine.
    const name = `${sha256(text).slice(0, 16)}-${process.platform}-${process.arch}-${process.versions.modules}`;
    const installed = path.join(this.#cache, name);
    const mark = path.join(this.#workspace.run, `uses-${name}-${uniqueName()}`);
    fs.writeFileSync(mark, '');
    this.#uses.set(tree, { mark, installed });
    if (!statOf(installed)) {
      const command = installCommand(lockfile.name, text, files.has('pnpm-workspace.yaml'));
      if (!command) {
        const message = `--install works with npm, pnpm and Yarn, and ${lockfile.name} belongs to none of them.`;
        throw new RootswapError('link-failed', 'prepare', message);
      }
      await this.#installInto(installed, files, (dir) => runInstall(command, dir, signal, timeoutMs));
    }
    fs.utimesSync(installed, new Date(), new Date());
    linkPackages(tree, installed);
    await this.#trim();
    return [];
  }

  /** The install that `tree` uses, if it has one. It holds the files of the push that it was made for. */
  installOf(tree: Tree): string | undefined {
    return this.#uses.get(tree)?.installed;
  }

  release(tree: Tree): void {
    const mark = this.#uses.get(tree)?.mark;
    if (mark !== undefined) erase(mark);
    this.#uses.delete(tree);
  }

  /** The install gets its name only once it is whole. */
  async #installInto(
    installed: string,
    files: ReadonlyMap<string, BundleFile>,
    run: (dir: string) => Promise<void>,
  ): Promise<void> {
    const scratch = new Tree(path.join(this.#workspace.run, `install-${uniqueName()}`));
    try {
      // All of the bundle, for workspaces, patches, local tarballs and the project's own install scripts.
      await scratch.write(files);
      const borrowed = settings.filter(
        (name) => !files.has(name) && fs.existsSync(path.join(this.#base, name)),
      );
      for (const name of borrowed) fs.copyFileSync(path.join(this.#base, name), scratch.at(name));
      await run(scratch.path);
      // Remove the package manager's settings files that were copied from base, because they can hold tokens.
      for (const name of borrowed) erase(scratch.at(name));
      try {
        fs.renameSync(scratch.path, makeParent(installed));
      } catch (error) {
        // Another supervisor has finished the same install first.
        if (codeOf(error) !== 'ENOTEMPTY' && codeOf(error) !== 'EEXIST') throw error;
      }
    } finally {
      await eraseSlowly(scratch.path);
    }
  }

  async #trim(): Promise<void> {
    const runs = path.dirname(this.#workspace.run);
    const marks = entriesOf(runs).flatMap((run) =>
      entriesOf(path.join(runs, run.name)).map(({ name }) => name),
    );
    const unused = entriesOf(this.#cache)
      .filter(({ name }) => !marks.some((mark) => mark.startsWith(`uses-${name}-`)))
      .map(({ name }) => path.join(this.#cache, name))
      .sort((a, b) => (statOf(b)?.mtimeMs ?? 0) - (statOf(a)?.mtimeMs ?? 0));
    // Renamed first, so that half of an install is never found under its name.
    const doomed = unused.slice(unusedInstalls).map((dir) => {
      const to = path.join(this.#workspace.run, `install-${uniqueName()}`);
      ifThere(() => fs.renameSync(dir, to));
      return to;
    });
    await Promise.all(doomed.map(eraseSlowly));
  }
}
