// How one generation's modules stand to another's.
import type { ModuleList } from '../src/feed/types.js';

export const marks = [
  'changed',
  'added',
  'removed',
  're-instantiated',
  'unchanged',
  'not-compared',
  'original',
] as const;

export interface MarkedModule {
  /** An original may have the name of a module. */
  id: string;
  name: string;
  mark: (typeof marks)[number];
  imports: string[];
  /** Artifacts. */
  before?: string | undefined;
  after?: string | undefined;
}

type Module = ModuleList['modules'][number];
const importsOf = ({ dependencies }: Module): string[] =>
  dependencies.map(({ name, wiring }) => `${wiring} ${name}`);

/**
 * Sorted by mark. Whatever imports a new instance is instantiated again, and so is every BSL module. `base` is null
 * before the first generation, and `unknown` if it is gone.
 */
export function markModules(list: ModuleList, base: ModuleList | null | 'unknown'): MarkedModule[] {
  const old = new Map((base === 'unknown' ? list : base)?.modules.map((module) => [module.name, module]));
  const all = new Map<string, MarkedModule>();
  const importers = new Map<string, MarkedModule[]>();
  const add = (wiring: string, module: Omit<MarkedModule, 'id'>): MarkedModule => {
    const id = `${wiring} ${module.name}`;
    return all.set(id, { id, ...module }).get(id)!;
  };
  for (const module of list.modules) {
    const { name, artifact: after, dependencies } = module;
    const was = old.get(name);
    const imports = importsOf(module);
    const same = was?.artifact === after && importsOf(was).join() === imports.join();
    const kept =
      base === 'unknown' ? 'not-compared' : list.engine === 'bsl' ? 're-instantiated' : 'unchanged';
    const mark = !was ? 'added' : same ? kept : 'changed';
    const marked = add('overloaded', { name, mark, imports, before: was?.artifact, after });
    old.delete(name);
    for (const id of imports) (importers.get(id) ?? importers.set(id, []).get(id)!).push(marked);
    for (const { name, wiring } of dependencies) {
      if (wiring === 'original') add(wiring, { name, mark: 'original', imports: [] });
    }
  }
  for (const { name, artifact } of old.values()) {
    add('overloaded', { name, mark: 'removed', imports: [], before: artifact });
  }
  const fresh = [...all.values()].filter(({ mark }) => mark === 'added' || mark === 'changed');
  for (const { id } of fresh) {
    for (const importer of importers.get(id) ?? []) {
      if (importer.mark === 'unchanged') fresh.push(Object.assign(importer, { mark: 're-instantiated' }));
    }
  }
  return [...all.values()].sort((a, b) => marks.indexOf(a.mark) - marks.indexOf(b.mark));
}
