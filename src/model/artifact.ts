import { type Digest, sha256 } from './digest.js';
import { type Phase, RootswapError } from './errors.js';
import { compareNames } from './names.js';

export interface Dependency {
  /** A module of the same generation, or what the target resolves by itself. */
  readonly name: string;
  readonly wiring: 'overloaded' | 'original';
}

/** What a manifest says of one module. Never changed once made: its identity keys caches. */
export interface ModuleEntry {
  readonly name: string;
  readonly artifact: Digest;
  /** Sorted. `*` stands for names that are known only once the module is linked. */
  readonly exports: readonly string[];
  /** Sorted by name. */
  readonly dependencies: readonly Dependency[];
}

/** A built module, named by the SHA-256 of its bytes. */
export interface Artifact {
  readonly digest: Digest;
  readonly bytes: Uint8Array;
}

export interface ArtifactHeader<Meta = unknown> extends Omit<ModuleEntry, 'artifact'> {
  readonly engine: string;
  /** JSON that only the engine reads. */
  readonly meta: Meta;
}

export interface ArtifactContents<Meta = unknown> extends ArtifactHeader<Meta> {
  /** Views into the artifact, not copies. An absent section is empty. */
  readonly code: Buffer;
  readonly sourceMap: Buffer;
  readonly source: Buffer;
}

type Section = string | Uint8Array;
export interface ArtifactParts<Meta = unknown> extends ArtifactHeader<Meta> {
  code: Section;
  sourceMap?: Section | undefined;
  /** The original text, for code frames and the inspector's diff. */
  source?: Section | undefined;
}

/** The `engine` of the artifact that holds a build's inputs, which no target is sent. */
export const inputsEngine = 'rootswap-inputs';

/** Format 1 is this mark, four big-endian section lengths, then header JSON, code, source map and source. */
const mark = 'RSA1';
const prefixBytes = 20;

export function sealArtifact<Meta>(parts: ArtifactParts<Meta>): { artifact: Artifact; entry: ModuleEntry } {
  const { engine, name, meta } = parts;
  const exports = [...new Set(parts.exports)].sort(compareNames);
  const dependencies = [
    ...new Map(
      parts.dependencies.map(({ name, wiring }) => [`${wiring} ${name}`, { name, wiring }]),
    ).values(),
  ].sort((a, b) => compareNames(a.name, b.name) || compareNames(a.wiring, b.wiring));
  const header = JSON.stringify({ engine, name, exports, dependencies, meta });
  const sections = [header, parts.code, parts.sourceMap ?? '', parts.source ?? ''];
  const sizes = sections.map((section) => Buffer.byteLength(section));
  // Avoid Node's shared Buffer pool: a small, long-lived artifact would keep a whole slab in memory.
  const bytes = Buffer.allocUnsafeSlow(sizes.reduce((sum, size) => sum + size, prefixBytes));
  bytes.write(mark);
  let offset = prefixBytes;
  sections.forEach((section, index) => {
    bytes.writeUInt32BE(sizes[index]!, 4 + index * 4);
    if (typeof section === 'string') bytes.write(section, offset);
    else bytes.set(section, offset);
    offset += sizes[index]!;
  });
  const digest = sha256(bytes);
  return {
    artifact: Object.freeze({ digest, bytes }),
    entry: { name, artifact: digest, exports, dependencies },
  };
}

const malformed = (digest: Digest): RootswapError =>
  new RootswapError('invalid-bundle', 'stage', `Artifact ${digest.slice(0, 12)} is not in a known format.`);

/** Views into the artifact, with its header not yet parsed. */
export function sectionsOf({
  digest,
  bytes,
}: Artifact): Record<'header' | 'code' | 'sourceMap' | 'source', Buffer> {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  if (buffer.length < prefixBytes || buffer.toString('latin1', 0, 4) !== mark) throw malformed(digest);
  let offset = prefixBytes;
  const section = (index: number): Buffer =>
    buffer.subarray(offset, (offset += buffer.readUInt32BE(4 + index * 4)));
  const sections = { header: section(0), code: section(1), sourceMap: section(2), source: section(3) };
  if (offset !== buffer.length) throw malformed(digest);
  return sections;
}

export function openArtifact<Meta = unknown>(artifact: Artifact): ArtifactContents<Meta> {
  const { header, code, sourceMap, source } = sectionsOf(artifact);
  try {
    // Field by field, which V8 does several times faster than a spread.
    const { engine, name, exports, dependencies, meta } = JSON.parse(
      header.toString(),
    ) as ArtifactHeader<Meta>;
    return { engine, name, exports, dependencies, meta, code, sourceMap, source };
  } catch {
    throw malformed(artifact.digest);
  }
}

/** Takes a private copy of bytes from outside, and names them by what they are. */
export function copyArtifact(bytes: Uint8Array): Artifact {
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  copy.set(bytes);
  return Object.freeze({ digest: sha256(copy), bytes: copy });
}

/** Checks that an artifact is the one a manifest entry describes. */
export function checkArtifact(artifact: Artifact, entry: ModuleEntry, engine: string, phase: Phase): void {
  const refuse = (why: string): RootswapError =>
    new RootswapError('invalid-bundle', phase, `The artifact of ${entry.name} ${why}.`, {
      module: entry.name,
    });
  if (artifact.digest !== entry.artifact) throw refuse('does not match its digest');
  const header = openArtifact(artifact);
  const described = (of: Omit<ModuleEntry, 'artifact'>): string =>
    JSON.stringify([of.name, of.exports, of.dependencies]);
  if (header.engine !== engine || described(header) !== described(entry)) {
    throw refuse('is not what the manifest says of it');
  }
}
