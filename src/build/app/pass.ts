// app/ builds a whole app's folder into a bundle of files, for the process engine.
import path from 'node:path';
import {
  type AppDescription,
  appEngine,
  compiledName,
  descriptionName,
  importsName,
} from '../../model/app.js';
import { openArtifact } from '../../model/artifact.js';
import { sha256 } from '../../model/digest.js';
import { toFailure } from '../../model/errors.js';
import { sealManifest } from '../../model/manifest.js';
import { diskVolume } from '../disk-volume.js';
import type { Settings } from '../options.js';
import type { BuiltModule, Pass, PassOptions } from '../pass-types.js';
import { Project } from '../project.js';
import { typeScriptFile } from '../selection.js';
import { readAppFile, sealFile } from './files.js';
import { leftOutWarnings } from './left-out.js';
import { type AppListing, scanApp } from './scan.js';

const lockfiles = [
  'npm-shrinkwrap.json',
  'package-lock.json',
  'pnpm-lock.yaml',
  'yarn.lock',
  'bun.lock',
  'bun.lockb',
];

function lockfileOf(modules: ReadonlyMap<string, BuiltModule>): AppDescription['lockfile'] {
  const name = lockfiles.find((one) => modules.has(one));
  return name ? { name, digest: sha256(openArtifact(modules.get(name)!.artifact).source) } : undefined;
}

/** Reads an app's folder once. It never rejects: a failure is part of the result. */
export async function runAppPass(settings: Settings, options: PassOptions): Promise<Pass> {
  const { previous, saved, observe = () => {}, volume = diskVolume } = options;
  const modules = new Map<string, BuiltModule>();
  const configs = new Set(saved && previous?.configs);
  const waiting = new Set<string>();
  let listing = saved && (previous?.listing as AppListing | undefined);
  try {
    listing ??= scanApp(settings, volume, observe);
    const { root, taken, entry, rules } = listing;
    const project = new Project(listing, observe);
    const compiler = typeScriptFile.test(entry) ? await import('./typescript.js') : undefined;
    const sources = [];
    for (const from of taken) {
      const old = previous?.proven.get(from.name);
      const compiles = compiler?.isSource(from.name);
      if (old && saved && !saved.has(from.file) && !compiles) modules.set(from.name, old);
      else {
        const contents = readAppFile(volume, from, settings.moduleBytes);
        if (compiles) sources.push({ ...from, ...contents });
        else modules.set(from.name, sealFile(from, contents, old));
      }
    }
    const compiled = await compiler?.compileApp(listing, project, sources, configs, saved);
    for (const one of compiled?.files ?? [])
      modules.set(one.name, sealFile(one, one, previous?.proven.get(one.name)));

    const typescript = compiled && { extension: compiled.extension };
    const description: AppDescription = {
      format: 1,
      entry: typescript ? compiledName(entry, typescript.extension) : entry,
      ...rules,
      lockfile: lockfileOf(modules),
      typescript,
    };
    const made = new Map([[descriptionName, `${JSON.stringify(description, null, 2)}\n`]]);
    if (compiled) made.set(importsName, compiled.imports);
    // A generation's directory does not lie under the package.json that makes the folder's files ES modules.
    if (!modules.has('package.json') && project.isModulePackage(path.join(root, 'index.js')))
      made.set('package.json', '{ "type": "module" }\n');
    const all = [...modules.values()];
    for (const [name, text] of made)
      all.push(sealFile({ name, file: name }, { source: Buffer.from(text), executable: false }));

    const warnings = [...(compiled?.warnings ?? []), ...leftOutWarnings(listing, modules, project)];
    for (const file of project.files) configs.add(file);
    for (const file of configs) observe(path.dirname(file));
    const bundle = Object.freeze({
      manifest: sealManifest(
        appEngine,
        all.map((one) => one.entry),
      ),
      artifacts: new Map(all.map(({ artifact }) => [artifact.digest, artifact])),
      ...(warnings.length > 0 && { warnings }),
    });
    return { listing, configs, consulted: new Map(), waiting, modules, proven: modules, bundle };
  } catch (error) {
    const failure = toFailure(error, 'build-failed', 'build');
    return {
      listing,
      configs,
      consulted: new Map(),
      waiting,
      modules,
      proven: previous?.proven ?? modules,
      failure,
    };
  }
}
