// An app that loads a directory's files must find each of them once, under the extension that it looks for.
import type { Failure } from '../../model/errors.js';

/** A glob, suffix or regular expression that picks files with this extension out of a directory. */
const picks = (end: string): RegExp =>
  new RegExp(String.raw`(\*[\w.-]*|['"\x60](\.[\w-]+)?)(?<!\.d)\.${end}['"\x60]|(?<!\\\.d)\\\.${end}\$`);
const [picksTs, picksJs] = [picks('ts'), picks('js')];
const outputGlob = /['"`](?:\.\/)?((?:dist|build|out)\/[^'"`\s]*\*[^'"`\s]*\bjs\b[^'"`\s]*)['"`]/;

/** `files` are those that the entry reaches, as JavaScript. */
export function extensionFor(files: { name: string; text: string }[]): {
  extension: 'js' | 'ts';
  warnings: Failure[];
} {
  const wantsTs = files.find(({ text }) => picksTs.test(text));
  const warnings = files.flatMap(({ name, text }): Failure | [] => {
    if (picksTs.test(text)) return [];
    const glob = outputGlob.exec(text)?.[1];
    const message = glob
      ? `${name} looks for ${glob}, but a TypeScript entry is compiled beside its source, so that finds an old build or nothing. Start the glob at __dirname, or run tsc and give --app its output.`
      : wantsTs &&
        picksJs.test(text) &&
        `${name} looks for .js files and ${wantsTs.name} for .ts files. Compiled files are called .ts here, so ${name} will not find them. Let it accept both.`;
    return message ? { code: 'build-failed', phase: 'build', message, module: name } : [];
  });
  return { extension: wantsTs ? 'ts' : 'js', warnings };
}
