import path from 'node:path';
import { pathToFileURL } from 'node:url';
import vm from 'node:vm';
import { type Artifact, openArtifact, sectionsOf } from '../../model/artifact.js';
import { type Digest, sha256 } from '../../model/digest.js';
import { RootswapError } from '../../model/errors.js';
import { type Position, type Shape, shapeVersion } from '../../model/shape.js';
import { decodeLossy } from '../../model/text.js';
import { inlineSourceMap, originalPosition, readSourceMap, type SourceMap } from './source-map.js';

export function isDebugged(): boolean {
  return process.features.inspector && process.getBuiltinModule('node:inspector').url() !== undefined;
}

/** An artifact as it stands on this target. Instances of an unchanged module share one. */
export class Script {
  readonly name: string;
  readonly digest: Digest;
  readonly shape: Omit<Shape, 'flow'>;
  readonly file: string;
  readonly url: string;
  /** What V8 calls it: as in Node, a URL for an ES module and a path for CommonJS. */
  readonly filename: string;
  /** The script carries a source map for a debugger. */
  readonly debugged: boolean;
  /** No view into its bytes is kept, since the agent may hold them compressed. */
  readonly #artifact: Artifact;
  #sourceMap: SourceMap | undefined;
  #hash: string | undefined;
  #compiled: vm.Script | undefined;

  constructor(artifact: Artifact, base: string, debugged: boolean) {
    const { name, meta } = openArtifact<Shape>(artifact);
    if (meta?.version !== shapeVersion) {
      const message = `${name} was built by another version of rootswap than this target runs. Use one version for both.`;
      throw new RootswapError('engine-mismatch', 'prepare', message, { module: name });
    }
    this.name = name;
    this.digest = artifact.digest;
    // The flow is the largest part of a shape, and most modules are never asked for theirs.
    meta.flow = undefined;
    this.shape = meta;
    this.file = path.join(base, name);
    this.url = pathToFileURL(this.file).href;
    this.filename = meta.format === 'commonjs' ? this.file : this.url;
    this.#artifact = artifact;
    this.debugged = debugged;
  }

  get hasCode(): boolean {
    return this.shape.format === 'esm' || this.shape.format === 'commonjs';
  }

  /** The text to compile. The digest tells apart versions that differ only in their source maps. */
  #code(): string {
    const code = sectionsOf(this.#artifact).code.toString();
    const map = this.debugged ? inlineSourceMap(this.#map(), code, this.url, this.text()) : '';
    return `${code}//${this.digest}${map}`;
  }

  #map(): SourceMap {
    return (this.#sourceMap ??= readSourceMap(sectionsOf(this.#artifact).sourceMap));
  }

  compiled(): vm.Script {
    return (this.#compiled ??= new vm.Script(this.#code(), { filename: this.filename }));
  }

  /** What a call site's `getScriptHash()` gives for this script. */
  get hash(): string {
    return (this.#hash ??= sha256(this.#code()));
  }

  flow(): string | undefined {
    return openArtifact<Shape>(this.#artifact).meta.flow;
  }

  text(): string {
    return decodeLossy(sectionsOf(this.#artifact).source);
  }

  bytes(): Uint8Array {
    return new Uint8Array(sectionsOf(this.#artifact).source);
  }

  locate(inCode: Position): Position {
    return originalPosition(this.#map(), inCode);
  }
}
