import picomatch from 'picomatch';
import type { Settings } from './options.js';

export const codeFile = /\.([cm]?[jt]s|[jt]sx)$/;
export const typeScriptFile = /\.([cm]?ts|tsx)$/;
export const declarationFile = /\.d\.([cm]?ts|[^./]+\.ts)$/;
export const configFile = /(^|[\\/])(package|[jt]sconfig([.-][^\\/]*)?)\.json$/;

const setAside = /(^|\/)(\.|node_modules\/|__tests__\/)/;
const notAModule = /\.(test|spec)\.[^/]*$|(^|\/)(package-lock|npm-shrinkwrap)\.json$/;

/** Which files of a folder become modules without being imported. Names are paths inside the folder. */
export interface Selection {
  takes(name: string): boolean;
  /** Whether a directory is worth reading. */
  enters(name: string): boolean;
}

/** A glob that names a directory stands for all that is in it. */
function matcher(globs: readonly string[], dot: boolean): (name: string) => boolean {
  if (globs.length === 0) return () => false;
  const match = picomatch([...globs, ...globs.map((glob) => `${glob}/**`)], { dot });
  return (name) => match(name);
}

function isSource(name: string): boolean {
  if (setAside.test(name) || notAModule.test(name)) return false;
  return name.endsWith('.json') ? !configFile.test(name) : codeFile.test(name) && !declarationFile.test(name);
}

export function selectionOf({ include, exclude, entries }: Settings): Selection {
  const included = matcher(include, false);
  const excluded = matcher(exclude, true);
  // node_modules can be huge, so only a glob that names it is followed into it.
  const entersPackages = include.some((glob) => glob.includes('node_modules'));
  const entersHidden = matcher(
    include.flatMap((glob) => glob.split('/').filter((part) => part.startsWith('.'))),
    true,
  );
  return {
    takes: (name) => ((entries.length === 0 && isSource(name)) || included(name)) && !excluded(name),
    enters(name) {
      const base = name.slice(name.lastIndexOf('/') + 1);
      if (base === 'node_modules' ? !entersPackages : base.startsWith('.') && !entersHidden(base))
        return false;
      return !excluded(name);
    },
  };
}
