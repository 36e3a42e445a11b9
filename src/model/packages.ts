// Packages are never pushed. A push records the versions that it was built with, and targets say which they have.
import { clip, type Failure, maxMessageLength } from './errors.js';

/** By package name. Copies at several places in the folder are listed together, as `6.3.1 and 7.7.2`. */
export type Versions = Record<string, string>;

/** What a target has of each package that a generation imports. */
export type TargetPackages = Record<
  string,
  {
    /** Null if it is not installed. */
    installed: string | null;
    /** The version that the process loaded before the installed one took its place. */
    loaded?: string | undefined;
  }
>;

function differences(built: Versions, found: TargetPackages, strict: boolean): string[] {
  return Object.entries(found).flatMap(([name, { installed, loaded }]) => {
    const wanted = Object.hasOwn(built, name) ? built[name] : undefined;
    if (wanted === undefined) {
      const unknown = `has ${name} ${installed}, but the build recorded no version of it`;
      return strict && installed !== null ? unknown : [];
    }
    const but = `but the code was built with ${wanted}`;
    if (loaded !== undefined && loaded !== wanted)
      return `has loaded ${name} ${loaded} and keeps it until a restart, ${but}`;
    if (installed === wanted) return [];
    if (loaded !== undefined) return `will load ${name} ${installed} at its next restart, ${but}`;
    return installed === null ? `has no ${name}, ${but}` : `has ${name} ${installed}, ${but}`;
  });
}

/** How `target` differs from the build, if it does. When `strict`, a version that is not known differs too. */
export function packageMismatch(
  target: string,
  built: Versions = {},
  found: TargetPackages | undefined,
  strict = false,
): Failure | undefined {
  const all = differences(built, found ?? {}, strict);
  if (strict && !found && Object.keys(built).length > 0)
    all.push('does not say which packages it has: upgrade rootswap there');
  if (all.length === 0) return undefined;
  const why = strict ? ' strictPackages (--strict-packages) does not allow that.' : '';
  const message = clip(`${target} ${all.join('; it ')}.${why}`, maxMessageLength);
  return { code: 'package-mismatch', phase: 'prepare', message };
}
