import type ts from 'typescript';
import { type Disk, inPackage } from './disk.js';
import type { TypeScript } from './installed.js';

/** A project's files with their types. Each new program reuses the parsed files of the one before. */
export class Programs {
  readonly #typescript: TypeScript;
  readonly #options: ts.CompilerOptions;
  readonly #host: ts.CompilerHost;
  readonly #parsed = new Map<string, ts.SourceFile>();
  #program: ts.Program | undefined;
  #current = false;

  constructor(typescript: TypeScript, options: ts.CompilerOptions, disk: Disk, directory: string) {
    this.#typescript = typescript;
    this.#options = options;
    const { readFile, fileExists, directoryExists, getDirectories, realpath } = disk;
    this.#host = {
      ...typescript.createCompilerHost(options),
      ...{ readFile, fileExists, directoryExists, getDirectories, realpath },
      getCurrentDirectory: () => directory,
      jsDocParsingMode: typescript.JSDocParsingMode?.ParseForTypeInfo,
      getSourceFile: (file, how) => {
        const text = readFile(file);
        if (text === undefined) return undefined;
        const old = this.#parsed.get(file);
        const format = typeof how === 'object' ? how.impliedNodeFormat : undefined;
        if (old?.text !== text || old.impliedNodeFormat !== format)
          this.#parsed.set(file, typescript.createSourceFile(file, text, how));
        return this.#parsed.get(file);
      },
    };
  }

  /** Some files have new contents. With `moved`, imports may lead elsewhere too. */
  outdate(moved: boolean): void {
    this.#current = false;
    if (moved) this.#program = undefined;
  }

  of(rootNames: readonly string[]): ts.Program {
    if (this.#current && this.#program?.getRootFileNames() === rootNames) return this.#program;
    const [options, host, oldProgram] = [this.#options, this.#host, this.#program];
    const program = this.#typescript.createProgram({ rootNames, options, host, oldProgram });
    for (const file of this.#parsed.keys()) if (!program.getSourceFile(file)) this.#parsed.delete(file);
    this.#current = true;
    return (this.#program = program);
  }
}

const imports = new WeakMap<ts.Program, Map<ts.SourceFile, ts.SourceFile[]>>();

function importsOf(program: ts.Program, file: ts.SourceFile): ts.SourceFile[] {
  const known = imports.get(program) ?? new Map<ts.SourceFile, ts.SourceFile[]>();
  imports.set(program, known);
  if (!known.has(file)) {
    const checker = program.getTypeChecker();
    const specifiers = (file as unknown as { imports: ts.Node[] }).imports;
    const declarations = specifiers.flatMap((node) => checker.getSymbolAtLocation(node)?.declarations ?? []);
    known.set(
      file,
      declarations.map((node) => node.getSourceFile()),
    );
  }
  return known.get(file)!;
}

/** Whether any file can see what this one declares, without importing it. */
export function isGlobal(text: string): boolean {
  return !/^(import|export)\b/m.test(text) || /\bdeclare\s+(global|module)\b|\/\/\/\s*<reference/.test(text);
}

const globals = new WeakMap<ts.Program, ts.SourceFile[]>();

/** The project's own files whose types `start` can see. */
export function visibleFrom(program: ts.Program, start: ts.SourceFile): Set<string> {
  const own = (file: ts.SourceFile): boolean =>
    !inPackage(file.fileName) && !program.isSourceFileDefaultLibrary(file);
  if (!globals.has(program)) {
    globals.set(
      program,
      program.getSourceFiles().filter((file) => own(file) && isGlobal(file.text)),
    );
  }
  const seen = new Set([start, ...globals.get(program)!]);
  for (const file of seen) for (const next of importsOf(program, file)) if (own(next)) seen.add(next);
  return new Set([...seen].map(({ fileName }) => fileName));
}
