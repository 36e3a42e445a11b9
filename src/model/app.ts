// The bundle of a whole app: one artifact for each file, named by its path, and one that describes the app.
import { type Artifact, openArtifact } from './artifact.js';
import type { Digest } from './digest.js';
import { RootswapError } from './errors.js';
import { findModule, type Manifest } from './manifest.js';

export const appEngine = 'process';
/** The artifact whose source is the AppDescription, as JSON. */
export const descriptionName = '.rootswap-app.json';
/** The script that hands a TypeScript app's AppImports to its preload. */
export const importsName = '.rootswap-imports.cjs';

/** All that decides which paths of a folder are left out. See `ignoredBy`. */
export interface IgnoreRules {
  /**
   * Outermost first. `directory` is where the file lies in the folder. For a file above the folder, `folder`
   * is the way down from it. Each is empty or ends in `/`.
   */
  gitignores: { directory: string; folder: string; text: string }[];
  /** With the ignored directory that holds the entry. */
  include: string[];
  exclude: string[];
  /** Symbolic links that lead to what is left out. */
  links: string[];
}

export interface AppDescription extends IgnoreRules {
  format: 1;
  /** The file for Node to run, as `files` names it. */
  entry: string;
  /** `digest` is the SHA-256 of the file's bytes. */
  lockfile?: { name: string; digest: Digest } | undefined;
  /** For a TypeScript entry: the extension under which compiled files are written. */
  typescript?: { extension: 'js' | 'ts' } | undefined;
}

/** What a TypeScript app's preload needs to know. Names are those of the written files. */
export interface AppImports {
  /** Where `paths`, `baseUrl` and package.json lead: by the importer's name, then by specifier. */
  aliases: Record<string, Record<string, string>>;
  /** The kind of each compiled file that is written under its TypeScript extension. */
  formats: Record<string, 'module' | 'commonjs'>;
  /** Node's ES module loader cannot find or load everything by itself. */
  hooks: boolean;
}

export interface AppFileMeta {
  executable: boolean;
  /** The artifact's code is written in place of its source. */
  compiled: boolean;
}

export interface AppFile {
  name: string;
  /** The digest of the file's artifact: equal digests mean equal bytes and executable bit. */
  digest: Digest;
  bytes: Uint8Array;
  executable: boolean;
}

export function compiledName(name: string, extension: 'js' | 'ts'): string {
  return extension === 'ts' ? name : name.replace(/\.([cm]?)tsx?$/, '.$1js');
}

/** `files` is all that is to be written to a generation's directory. */
export function openApp(
  manifest: Manifest,
  artifact: (digest: Digest) => Artifact,
): { description: AppDescription; files: Iterable<AppFile> } {
  const described = findModule(manifest, descriptionName);
  const text = described && openArtifact(artifact(described.artifact)).source.toString();
  const description = JSON.parse(text ?? 'null') as AppDescription | null;
  if (description?.format !== 1) {
    const why = description ? 'was built by a newer rootswap. Upgrade this target' : 'describes no app';
    throw new RootswapError('invalid-bundle', 'prepare', `The bundle ${why}.`);
  }
  const files = new Map<string, AppFile>();
  for (const { name: path, artifact: digest } of manifest.modules) {
    if (path === descriptionName) continue;
    const { meta, code, source } = openArtifact<AppFileMeta>(artifact(digest));
    const name = meta.compiled ? compiledName(path, description.typescript!.extension) : path;
    // What was compiled just now wins over an old output that lies beside its source.
    if (meta.compiled || !files.has(name))
      files.set(name, { name, digest, bytes: meta.compiled ? code : source, executable: meta.executable });
  }
  return { description, files: [...files.values()] };
}
