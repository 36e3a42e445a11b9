// Gathers the inputs of a folder's build. Files that the build had no use for stay on this machine.
import fs from 'node:fs';
import path from 'node:path';
import type { Artifact } from '../model/artifact.js';
import type { Bundle } from '../model/manifest.js';
import { diskVolume } from './disk-volume.js';
import { maxInputBytes, sealInputs } from './inputs.js';
import { packageIn, Tsconfigs } from './memory/tsconfigs.js';
import type { Settings } from './options.js';
import type { Pass } from './pass-types.js';
import { placeOnTarget } from './resolve.js';
import { type Listing, nameOf } from './scan.js';
import { codeFile, configFile, declarationFile, selectionOf } from './selection.js';

const relative = (from: string, to: string): string => path.relative(from, to).replaceAll(path.sep, '/');

/** The tsconfigs by the paths at which a patch will look for them, which for a package's may lead through links. */
function tsconfigsOf({ modules }: Pass): string[] {
  const read: string[] = [];
  const tsconfigs = new Tsconfigs({
    ...diskVolume,
    read: (file) => (read.push(file), diskVolume.read(file)),
  });
  const code = [...modules.values()].filter(({ name }) => codeFile.test(name));
  // Each file of a directory nearly always has the same tsconfigs.
  for (const file of new Map(code.map(({ file }) => [path.dirname(file), file])).values())
    tsconfigs.find(file);
  return read;
}

function contentsOf(name: string, file: string): Buffer {
  if (!/^\.\.\/(.*\/)?package\.json$/.test(name)) return fs.readFileSync(file);
  // The scripts and settings of a package around the folder are nobody else's business.
  const fields = ['name', 'type', 'main', 'imports', 'exports', 'tsconfig'];
  const all = Object.entries(packageIn(diskVolume, path.dirname(file)) ?? {});
  return Buffer.from(JSON.stringify(Object.fromEntries(all.filter(([field]) => fields.includes(field)))));
}

function gather(settings: Settings, pass: Pass, listing: Listing, onTargets: string[]): Artifact | undefined {
  const { root } = listing;
  const { enters } = selectionOf(settings);
  const isNeeded = (name: string): boolean => declarationFile.test(name) || configFile.test(name);
  const listed = [...listing.files]
    .filter(([, name]) => isNeeded(name) && enters(name))
    .map(([file]) => file);
  const files = new Map<string, Buffer>();
  let room = maxInputBytes(settings.moduleBytes);
  for (const [file, use] of [
    ...pass.consulted,
    ...[...listed, ...tsconfigsOf(pass)].map((at) => [at, 'read'] as const),
  ]) {
    const name = nameOf(listing, file) ?? relative(root, file);
    if (pass.modules.has(name) || files.get(name)?.length) continue;
    files.set(name, use === 'read' || isNeeded(name) ? contentsOf(name, file) : Buffer.alloc(0));
    if ((room -= files.get(name)!.length) < 0) return undefined;
  }
  // An alias's own source counts from where the link leads, and there are no links in memory.
  for (const { name, file } of listing.aliases) {
    const target = pass.modules.get(listing.files.get(file)!);
    if (!target) continue;
    const from = JSON.stringify(`./${path.posix.relative(path.posix.dirname(name), target.name)}`);
    const named = target.entry.exports.includes('default') ? `export { default } from ${from};\n` : '';
    files.set(name, Buffer.from(`export * from ${from};\n${named}`));
  }
  const depth = [...files.keys()].reduce(
    (most, name) => Math.max(most, /^(\.\.\/)*/.exec(name)![0].length / 3),
    1,
  );
  return sealInputs({
    ...settings,
    place: relative(path.resolve(root, '../'.repeat(depth)), root),
    typescript: diskVolume.findTypeScript(path.join(root, 'tsconfig.json')) !== undefined,
    onTargets,
    files,
  });
}

/** A watcher keeps its listing while only modules are saved, and such a save should not wait for other files. */
const gathered = new WeakMap<Listing, { basis: string; inputs: Artifact | undefined }>();

/** The bundle of a pass, with its inputs. Without them if they are too large or cannot be read: only a patch needs them. */
export function withInputs(settings: Settings, pass: Pass): Bundle {
  const [bundle, listing] = [pass.bundle!, pass.listing!];
  if (settings.app !== undefined) return bundle;
  const places = bundle.manifest.modules.flatMap(({ name, dependencies }) =>
    dependencies.flatMap((to) => (to.wiring === 'original' && placeOnTarget(name, to.name)) || []),
  );
  const onTargets = [...new Set(places)].sort();
  const basis = JSON.stringify([pass.modules.size, pass.consulted.size, onTargets]);
  if (gathered.get(listing)?.basis !== basis) {
    let inputs: Artifact | undefined;
    try {
      inputs = gather(settings, pass, listing, onTargets);
    } catch {
      // A patch says that the inputs are missing.
    }
    gathered.set(listing, { basis, inputs });
  }
  return Object.freeze({ ...bundle, inputs: gathered.get(listing)!.inputs });
}
