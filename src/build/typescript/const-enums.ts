// Tells from a file's text whether it may read a const enum that only a declaration elsewhere describes.
import { isBuiltin } from 'node:module';
import { stripTypes } from '../transform/compilers.js';
import { passesOn, withoutProse } from './scanning.js';

/** Gives the text of the folder's module that a specifier leads to, if it leads to one. */
export type ReadImport = (specifier: string) => string | undefined;

/** `a.b.c` or `a['b']`, and whether it is called: an enum's member cannot be. */
const memberRead =
  /(?=[\p{ID_Start}_$])(?<![\p{ID_Continue}$#]|[^.]\.|\.\s+)([\p{ID_Start}_$][\p{ID_Continue}$]*)((?:\s*\??\.\s*[\p{ID_Continue}$]+|\[\s*''\s*\])+)(\s*(?:<[^()]*>)?\()?/gu;
const alwaysDefined = /^(?:this|super|import|new|arguments|module|exports|require|__dirname|__filename)$/;
/** A name that is no property, has no member read, and is no key as in `level: level.high`. */
const standsAlone =
  /(?<![\p{ID_Continue}$]|[^.]\.)([\p{ID_Start}_$][\p{ID_Continue}$]*)(?![\p{ID_Continue}$]|\s*\??\.|\s*:\s*\1\b|\[\s*'')/uy;
/** The same, but for where a type would stand. */
const standsAsValue = new RegExp(
  String.raw`(?=[\p{ID_Start}_$])(?<!(?:[:<|]|\bas\s)\s*)${standsAlone.source}`,
  'uy',
);
const importsPackage = /\bfrom\s*['"](?!\.|node:)/;
const declared = /\b(?:class|const|let|var|function|enum|namespace)\s+([\p{ID_Continue}$]+)/gu;

const namesIn = (text: string, pattern: RegExp): Set<string> =>
  new Set(Array.from(text.matchAll(pattern), (match) => match[1]!));

/** Whether the sticky `pattern` finds `name` anywhere. Trying it only there is far quicker than a search by it. */
function standsIn(code: string, name: string, pattern: RegExp): boolean {
  for (let at = code.indexOf(name); at !== -1; at = code.indexOf(name, at + 1)) {
    pattern.lastIndex = at;
    if (pattern.exec(code)?.[1] === name) return true;
  }
  return false;
}

function lazy<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => (made ??= make());
}

/** The names that are read like an enum, each with whether a capital letter makes that likely. */
function readNames(code: string): Map<string, boolean> {
  const names = new Map<string, boolean>();
  for (const [, head, rest, call] of code.matchAll(memberRead)) {
    const members = call ? rest!.replace(/\.[^.]*$/, '') : rest!;
    if (members !== '') names.set(head!, names.get(head!) || /(?:^|\.\s*)\p{Lu}/u.test(head + members));
  }
  return names;
}

/** The specifier behind each word of the file's `import` statements. */
function importedNames(text: string): Map<string, string> {
  const statements = text.matchAll(/\bimport\b([^'"`;(]*)(?:\(\s*)?['"]([^'"\n]*)/g);
  return new Map(
    [...statements].flatMap(([, names, specifier]) =>
      (names!.match(/[\p{ID_Continue}$]+/gu) ?? []).map((name) => [name, specifier!] as const),
    ),
  );
}

/** With `likelyOnly`, an enum is expected to have a capital letter, since a needless warning costs more than a needless compile. */
export async function mayReadConstEnum(
  text: string,
  withoutItsProse: string,
  read: ReadImport,
  likelyOnly: boolean,
): Promise<boolean> {
  const imports = importedNames(text);
  const reads = (code: string, bound: RegExp): boolean => {
    // Each costs a search of the whole text, and most names are settled without.
    const declarations = lazy(() => namesIn(code, declared));
    // The text of a template, such as `SELECT u.id`, reads like code.
    const outsideTemplates = lazy(() =>
      readNames(code.replace(/`[^`]*`/g, (all) => String(all.match(/\$\{[^}]*/g)))),
    );
    return [...readNames(code)].some(([name, likely]) => {
      const specifier = imports.get(name);
      if (specifier === undefined) {
        const capital = /^\p{Lu}/u.test(name);
        if (likelyOnly && !capital) return false;
        if (name in globalThis || alwaysDefined.test(name) || declarations().has(name)) return false;
        if (likelyOnly) return !standsIn(code, name, bound);
        return capital || (!standsIn(code, name, bound) && outsideTemplates().has(name));
      }
      // An enum of the folder exists at run time, so only a likely one is worth reading its file at each save.
      if (isBuiltin(specifier) || (!likely && (likelyOnly || specifier.startsWith('.')))) return false;
      const other = read(specifier);
      if (other === undefined) return true;
      if (likelyOnly && !importsPackage.test(other)) return false;
      return likely && (/\bconst\s+enum\b|\bexport\s*\*/.test(other) || passesOn.test(other));
    });
  };
  if (!reads(withoutItsProse, standsAsValue)) return false;
  // Most such paths are types, such as `NodeJS.Timeout`.
  const stripped = await stripTypes(text);
  return stripped === undefined || reads(withoutProse(stripped), standsAlone);
}
