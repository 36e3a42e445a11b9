import path from 'node:path';
import type { Artifact, ModuleEntry } from '../model/artifact.js';
import { sha256 } from '../model/digest.js';
import { type Failure, RootswapError, toFailure } from '../model/errors.js';
import { codeFrame } from '../model/frame.js';
import { listOf } from '../model/list.js';
import { type Bundle, sealManifest } from '../model/manifest.js';
import { bslDescription, compareNames } from '../model/names.js';
import { decodeLossy } from '../model/text.js';
import { runAppPass } from './app/pass.js';
import { suggestApp } from './app/suggest.js';
import { diskVolume } from './disk-volume.js';
import type { Settings } from './options.js';
import type { BuiltModule, Pass, PassOptions, Reusable, Wanted } from './pass-types.js';
import { compileAll } from './pool.js';
import { Project } from './project.js';
import { queryWarnings } from './query-imports.js';
import { resolveEntry, resolveRequest } from './resolve.js';
import { type FolderFile, type Listing, scanFolder, tooManyModules } from './scan.js';
import { readSource, transformInput, type Use } from './source.js';
import { checkTextImports } from './text-imports.js';
import { type ModuleRequest, type Resolution, sealModule, type TransformInput } from './transform/index.js';
import { type Route, Router, warningsAbout } from './typescript/route.js';
import { waitingModules } from './typescript/waiting.js';

type Wiring = Pick<BuiltModule, 'resolutions' | 'reaches'>;

interface Job {
  wanted: Wanted;
  input: TransformInput;
  route: Route;
  key: string;
}

/** Keeps a failure as plain data. An Error's stack would keep this pass, and all earlier ones, in memory. */
function asFailure(thrown: unknown): Failure {
  return toFailure(thrown, 'build-failed', 'build');
}

function wire(
  { listing, project }: Walk,
  { wanted, input }: Job,
  requests: readonly ModuleRequest[],
): Wiring {
  const reaches: Wanted[] = [];
  const resolutions = requests.map((request): Resolution => {
    const to = resolveRequest(listing, wanted, request, project);
    if (to.kind === 'types') return null;
    if (to.kind === 'original') return { name: to.specifier, wiring: 'original' };
    if (to.kind === 'module') {
      const use = request.type === 'text' || request.type === 'bytes' ? 'data' : 'module';
      reaches.push({ name: to.name, file: to.file, use });
      return { name: to.name, wiring: 'overloaded' };
    }
    if (request.optional && !to.fatal) return { name: request.specifier, wiring: 'original' };
    const { specifier, line, column } = request;
    const message = `${wanted.name}:${line}:${column}: Cannot find ${JSON.stringify(specifier)}. ${to.why}`;
    throw new RootswapError('build-failed', 'build', message, {
      module: wanted.name,
      location: { file: wanted.name, line, column },
      frame: codeFrame(decodeLossy(input.source), request),
    });
  });
  return { resolutions, reaches };
}

function sameResolutions(a: readonly Resolution[], b: readonly Resolution[]): boolean {
  return a.every((one, at) => one?.name === b[at]?.name && one?.wiring === b[at]?.wiring);
}

function jobFor(wanted: Wanted, input: TransformInput, route: Route = {}): Job {
  const emitted = input.emitted ? sha256(JSON.stringify(input.emitted)) : '';
  return {
    wanted,
    input,
    route,
    key: `${sha256(input.source)} ${input.loadAs} ${JSON.stringify(input.compilerOptions)} ${emitted}`,
  };
}

/** Field by field: spreads would give each module a shape of its own in V8, and slow every pass over them. */
function builtModule(
  { wanted: { name, file, use }, route: { typed, doubts, lacks, basis, emittedWith }, key, input }: Job,
  { resolutions, reaches }: Wiring,
  { async, requests, entry, artifact }: Pick<BuiltModule, 'async' | 'requests' | 'entry' | 'artifact'>,
): BuiltModule {
  const size = input.source.length;
  return {
    name,
    file,
    use,
    typed,
    doubts,
    lacks,
    basis,
    emittedWith,
    key,
    size,
    async,
    requests,
    resolutions,
    reaches,
    entry,
    artifact,
  };
}

/** A second name for a module passes its exports on, so that there is one instance, as in Node. */
function aliasJob(alias: FolderFile, target: BuiltModule): Job {
  const from = JSON.stringify(`./${encodeURIComponent(path.basename(target.file))}`);
  const named = target.entry.exports.includes('default') ? `export { default } from ${from};\n` : '';
  const source = Buffer.from(`export * from ${from};\n${named}`);
  return jobFor({ ...alias, use: 'module' }, { name: alias.name, source, loadAs: 'esm' });
}

function rootsOf(settings: Settings, listing: Listing): Wanted[] {
  const entries = settings.entries.map((entry) => {
    const to = resolveEntry(listing, entry);
    if (to.kind === 'module') return to;
    const why = to.kind === 'missing' ? to.why : 'It is not inside the folder.';
    throw new RootswapError(
      'build-failed',
      'build',
      `Cannot find the entry ${entry} in ${settings.dir}. ${why}`,
    );
  });
  // Refuse a BSL folder: it would build as one JSON module, and replace all of a Node target's code.
  if (listing.taken.some(({ name }) => name === bslDescription)) {
    const message = `The folder ${settings.dir} has a ${bslDescription}, so it is not built for Node. Push what bslFolder() from rootswap/bsl makes of it.`;
    throw new RootswapError('engine-mismatch', 'build', message);
  }
  if (entries.length + listing.taken.length === 0) {
    const message = `The folder ${settings.dir} has no modules. Modules are its JavaScript, TypeScript and JSON files, except tests, declarations, dotfiles and what is excluded.`;
    throw new RootswapError('folder-empty', 'build', message);
  }
  return [...entries, ...listing.taken].map(({ name, file }) => ({ name, file, use: 'module' }));
}

/** Follows imports from the folder's own modules, compiling what an earlier pass has not. */
class Walk {
  readonly modules = new Map<string, BuiltModule>();
  readonly failures: { name: string; failure: Failure }[] = [];
  readonly #seen = new Set<string>();
  readonly #queues: Record<Use, Wanted[]> = { module: [], data: [] };

  constructor(
    readonly settings: Settings,
    readonly listing: Listing,
    readonly project: Project,
    readonly router: Router,
    readonly waiting: ReadonlySet<string>,
    readonly options: Omit<PassOptions, 'previous'> & {
      previous?: Pick<Pass, 'modules' | 'proven'> | undefined;
    },
  ) {}

  async run(): Promise<void> {
    const queues = this.#queues;
    queues.module = rootsOf(this.settings, this.listing);
    // Data comes last: a file is only data once it is certain that nothing imports it as a module.
    while (queues.module.length + queues.data.length > 0) {
      const wave = queues[queues.module.length > 0 ? 'module' : 'data'].splice(0);
      const jobs: Job[] = [];
      // All are read at one go, so that the files of a wave are of one moment.
      for (const job of wave.flatMap((wanted) => this.#read(wanted) ?? [])) {
        const routed = await this.#route(job);
        if (routed) jobs.push(routed);
      }
      await this.#build(jobs);
    }
    const aliases = this.listing.aliases.flatMap((alias) => {
      const target = this.modules.get(this.listing.files.get(alias.file)!);
      return target ? aliasJob(alias, target) : [];
    });
    await this.#build(aliases);
  }

  async #route({ wanted, input }: Pick<Job, 'wanted' | 'input'>): Promise<Job | void> {
    try {
      const stays = this.waiting.has(wanted.name);
      const old = this.router.repeated(wanted, input, stays, this.#earlier(wanted));
      if (old && this.#reuse({ wanted, input, route: old, key: old.key })) return;
      return jobFor(wanted, ...(await this.router.route(wanted, input, stays)));
    } catch (error) {
      this.failures.push({ name: wanted.name, failure: asFailure(error) });
    }
  }

  #read(wanted: Wanted): Pick<Job, 'wanted' | 'input'> | void {
    const { name, file, use } = wanted;
    if (this.#seen.has(name)) return;
    if (this.#seen.add(name).size > this.settings.bundleModules) throw tooManyModules(this.settings);
    const { previous, saved, observe } = this.options;
    const known = saved && !saved.has(file) ? previous?.modules.get(name) : undefined;
    if (known?.use === use && !known.typed) return this.#keep(known);
    try {
      observe?.(path.dirname(file));
      const source = readSource(this.listing.volume, wanted, this.settings.moduleBytes);
      return { wanted, input: transformInput(wanted, source, use, this.project) };
    } catch (error) {
      this.failures.push({ name, failure: asFailure(error) });
    }
  }

  async #build(jobs: Job[]): Promise<void> {
    const stale = jobs.filter((job) => this.#attempt(job, () => !this.#reuse(job)));
    const results = await compileAll(stale.map((job) => job.input));
    stale.forEach((job, at) =>
      this.#attempt(job, () => {
        const result = results[at]!;
        if ('failure' in result) throw RootswapError.from(result.failure);
        const { requests } = result.transformed;
        const wiring = wire(this, job, requests);
        const sealed = sealModule(result.transformed, wiring.resolutions);
        // A change that changes nothing, such as of a tsconfig option, leaves the objects as they were.
        const old = this.options.previous?.proven.get(job.wanted.name);
        const { entry, artifact } = old?.artifact.digest === sealed.artifact.digest ? old : sealed;
        this.#keep(
          builtModule(job, wiring, { async: result.transformed.shape.async, requests, entry, artifact }),
        );
      }),
    );
  }

  #earlier({ name }: Wanted): Reusable[] {
    const { previous, stored } = this.options;
    return [previous?.modules.get(name), previous?.proven.get(name), stored?.get(name)].filter(
      (old) => old !== undefined,
    );
  }

  #reuse(job: Job): boolean {
    const old = this.#earlier(job.wanted).find(({ key }) => key === job.key);
    if (!old) return false;
    // The same source can lead elsewhere once files have come or gone.
    const wiring = wire(this, job, old.requests);
    if (!sameResolutions(old.resolutions, wiring.resolutions)) return false;
    this.#keep(builtModule(job, wiring, old));
    return true;
  }

  #keep(module: BuiltModule): void {
    this.modules.set(module.name, module);
    for (const next of module.reaches) if (!this.#seen.has(next.name)) this.#queues[next.use].push(next);
  }

  #attempt<T>({ wanted }: Job, step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      this.failures.push({ name: wanted.name, failure: asFailure(error) });
      return undefined;
    }
  }
}

/** The first by name, so that the same folder always gives the same error. */
function firstFailure(failures: Walk['failures']): Failure {
  const { failure } = failures.sort((a, b) => compareNames(a.name, b.name))[0]!;
  const others = failures
    .filter((other) => other.failure.message !== failure.message)
    .map(({ name }) => name);
  if (others.length === 0) return failure;
  return {
    ...failure,
    message: `${failure.message} (Also failing: ${listOf(others)}.)`,
  };
}

function bundleOf(listing: Listing, modules: ReadonlyMap<string, BuiltModule>): Bundle {
  const entries: ModuleEntry[] = [];
  const artifacts = new Map<string, Artifact>();
  for (const { entry, artifact } of modules.values()) {
    entries.push(entry);
    artifacts.set(artifact.digest, artifact);
  }
  const warnings = [...warningsAbout(modules.values()), ...queryWarnings(modules.values())];
  const message = suggestApp(listing, modules, false);
  if (message) warnings.push({ code: 'engine-mismatch', phase: 'build', message });
  return Object.freeze({
    manifest: sealManifest('node', entries),
    artifacts,
    ...(warnings.length > 0 && { warnings }),
  });
}

/** Reads a folder once. It never rejects: a failure is part of the result. */
export async function runPass(settings: Settings, options: PassOptions): Promise<Pass> {
  if (settings.app !== undefined) return runAppPass(settings, options);
  const { previous, saved, stored, observe = () => {}, volume = diskVolume } = options;
  let listing = saved && previous?.listing;
  let project: Project | undefined;
  let walk: Walk | undefined;
  let waiting = previous?.waiting ?? new Set<string>();
  const configs = (): Set<string> => {
    const modules = new Set([...(walk?.modules.values() ?? [])].map(({ file }) => file));
    const types = walk?.router.ownFiles().filter((file) => !modules.has(file)) ?? [];
    for (const file of types) observe(path.dirname(file));
    return new Set([...((saved && previous?.configs) ?? []), ...(project?.files ?? []), ...types]);
  };
  const consulted = (): Pass['consulted'] => {
    const all = new Map(saved && previous?.consulted);
    for (const file of project?.found ?? []) if (!all.has(file)) all.set(file, 'found');
    for (const file of [...(project?.files ?? []), ...(walk?.router.seen ?? [])]) all.set(file, 'read');
    return all;
  };
  try {
    listing ??= scanFolder(settings, volume, observe);
    project = new Project(listing, observe);
    const router = new Router(listing, project);
    walk = new Walk(settings, listing, project, router, waiting, options);
    await walk.run();
    // Which TypeScript files must stay ES modules is known only once their imports are.
    const assumed = waiting;
    waiting = waitingModules(walk.modules);
    if ([...assumed, ...waiting].some((name) => assumed.has(name) !== waiting.has(name))) {
      const earlier = { modules: walk.modules, proven: previous?.proven ?? walk.modules };
      walk = new Walk(settings, listing, project, router, waiting, { previous: earlier, stored, observe });
      await walk.run();
    }
    if (walk.failures.length > 0) throw RootswapError.from(firstFailure(walk.failures));
    const { modules } = walk;
    checkTextImports(modules);
    return {
      listing,
      configs: configs(),
      consulted: consulted(),
      waiting,
      modules,
      proven: modules,
      bundle: bundleOf(listing, modules),
    };
  } catch (error) {
    const modules = walk?.modules ?? new Map();
    const failure = asFailure(error);
    const advice = listing && suggestApp(listing, modules, true);
    return {
      listing,
      configs: configs(),
      consulted: consulted(),
      waiting,
      modules,
      proven: previous?.proven ?? modules,
      failure: advice ? { ...failure, message: `${failure.message} ${advice}` } : failure,
    };
  }
}

export function sameOutcome(a: Pass | undefined, b: Pass): boolean {
  return (
    a?.bundle?.manifest.digest === b.bundle?.manifest.digest && a?.failure?.message === b.failure?.message
  );
}
