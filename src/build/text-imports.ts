import path from 'node:path';
import { type Artifact, openArtifact } from '../model/artifact.js';
import { RootswapError } from '../model/errors.js';
import { codeFrame } from '../model/frame.js';
import { decodeLossy, decodeText, notText } from '../model/text.js';
import { codeFile } from './selection.js';
import { dataKind } from './source.js';
import type { ModuleRequest, Resolution } from './transform/index.js';

interface Wired {
  readonly name: string;
  readonly requests: readonly ModuleRequest[];
  readonly resolutions: readonly Resolution[];
  readonly artifact: Artifact;
}

const isData = (name: string): boolean =>
  !codeFile.test(name) && !name.endsWith('.json') && path.extname(name) !== '';

/** Throws for a text import in a legacy encoding. Only the importer can tell: as bytes, the file is fine. */
export function checkTextImports(modules: ReadonlyMap<string, Wired>): void {
  for (const { name, requests, resolutions, artifact } of modules.values()) {
    requests.forEach((request, index) => {
      const to = resolutions[index];
      if (to?.wiring !== 'overloaded' || (request.type ? request.type !== 'text' : !isData(to.name))) return;
      const { source } = openArtifact(modules.get(to.name)!.artifact);
      if ((request.type ?? dataKind(to.name, source)) !== 'text' || decodeText(source) !== undefined) return;
      const { line, column } = request;
      const message = `${name}:${line}:${column}: ${notText(to.name)}, or import it with { type: 'bytes' }.`;
      throw new RootswapError('build-failed', 'build', message, {
        module: to.name,
        location: { file: name, line, column },
        frame: codeFrame(decodeLossy(openArtifact(artifact).source), request),
      });
    });
  }
}
