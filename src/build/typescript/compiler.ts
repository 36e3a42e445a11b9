// Compiles one file as its project's tsc would, to JavaScript and a source map. It knows nothing of bundles.
import path from 'node:path';
import type ts from 'typescript';
import { sha256 } from '../../model/digest.js';
import { RootswapError } from '../../model/errors.js';
import type { Volume } from '../volume.js';
import { Disk, inPackage } from './disk.js';
import { emitOptions, followsNode, type Format } from './emit-options.js';
import { type Installed, loadTypeScript, type TypeScript } from './installed.js';
import { isGlobal, Programs, visibleFrom } from './programs.js';
import { systemOf } from './system.js';

export interface EmitRequest {
  /** An absolute path. */
  file: string;
  text: string;
  format: Format;
  /** The output may depend on other files. Without this, the file is compiled alone, which is far quicker. */
  typed: boolean;
}

/** Type errors do not stop tsc's output, and are not looked for. A syntax error does here. */
export type Output = { code: string; mappings: string } | { offset: number; why: string };

interface Kept extends EmitRequest {
  output: Output;
  /** The files whose types went into it. */
  sees?: ReadonlySet<string> | undefined;
}

interface ParsedConfig {
  options: ts.CompilerOptions;
  files: readonly string[];
  digest?: string;
}

/** The compiler writes every path with `/`. */
const slashed = (file: string): string => file.replaceAll(path.sep, '/');

/** The compiler for one tsconfig. Call `refresh` whenever files may have changed. */
export class Compiler {
  readonly #typescript: TypeScript;
  readonly #config: string;
  readonly #disk: Disk;
  readonly #programs = new Map<Format, Programs>();
  readonly #kept = new Map<string, Kept>();
  #parsed: ParsedConfig | undefined;

  constructor(installed: Installed, config: string, volume: Volume) {
    this.#typescript = loadTypeScript(installed);
    this.#config = slashed(config);
    this.#disk = new Disk(systemOf(this.#typescript, volume));
  }

  /** The files outside node_modules on which its output depends. */
  ownFiles(): string[] {
    return this.#disk.ownFiles();
  }

  /** The project's own files whose types went into the last output for `file`. */
  seenBy(file: string): string[] {
    return [...(this.#kept.get(slashed(file))?.sees ?? [])].map((other) => path.resolve(other));
  }

  /** Forgets all output that the files, as `volume` now has them, could make wrong. */
  refresh(volume: Volume): void {
    const { edited, moved } = this.#disk.changes(systemOf(this.#typescript, volume));
    if (edited.size === 0 && !moved) return;
    const files = [...edited.keys()];
    if (files.some((file) => file.endsWith('.json'))) return this.#forget();
    if (moved) {
      for (const file of this.#kept.keys()) if (!this.#disk.fileExists(file)) this.#kept.delete(file);
      const before = JSON.stringify(this.#parsed?.options);
      this.#parsed = undefined;
      // A file that `extends` names can appear without any other changing.
      if (JSON.stringify(this.#project().options) !== before) return this.#forget();
    }
    for (const programs of this.#programs.values()) programs.outdate(moved);
    const all = moved || files.some((file) => inPackage(file) || this.#reachesAll(file, edited.get(file)));
    for (const [name, { sees }] of this.#kept) {
      if (sees && (all || files.some((file) => sees.has(file)))) this.#kept.delete(name);
    }
  }

  /** Stands for all of the tsconfig that the output of a file that is not `typed` depends on. */
  optionsDigest(): string {
    const project = this.#project();
    return (project.digest ??= sha256(JSON.stringify(project.options)));
  }

  emit(request: EmitRequest): Output {
    const file = slashed(request.file);
    const { text, format, typed } = request;
    const kept = this.#kept.get(file);
    if (kept?.text === text && kept.format === format && kept.typed === typed) return kept.output;
    const options = emitOptions(this.#typescript, this.#project().options, format);
    // Alone, a file has only its extension to tell Node's kinds of module apart, and .tsx has no such pair.
    const alone = !typed && !(file.endsWith('x') && followsNode(this.#typescript, options.module));
    const made = alone ? this.#alone(file, request, options) : this.#inProgram(file, request, options);
    this.#kept.set(file, { ...request, ...made });
    return made.output;
  }

  /** Whether a file has top-level await or `import.meta`, which CommonJS cannot hold. */
  needsModule(file: string, text: string): boolean {
    if (!/\bawait\b|\bimport\s*\.\s*meta\b/.test(text)) return false;
    const typescript = this.#typescript;
    const { SyntaxKind, NodeFlags } = typescript;
    const visit = (node: ts.Node, top: boolean): boolean | undefined => {
      if (typescript.isMetaProperty(node)) return node.keywordToken === SyntaxKind.ImportKeyword;
      const awaits =
        node.kind === SyntaxKind.AwaitExpression ||
        node.kind === SyntaxKind.AwaitKeyword ||
        (typescript.isVariableDeclarationList(node) &&
          (node.flags & NodeFlags.BlockScoped) === NodeFlags.AwaitUsing);
      if (top && awaits) return true;
      return node.forEachChild((child) => visit(child, top && !typescript.isFunctionLike(node)));
    };
    const kept = this.#kept.get(slashed(file));
    if (kept?.text === text && kept.format === 'commonjs') return false;
    return visit(typescript.createSourceFile(file, text, typescript.ScriptTarget.Latest), true) ?? false;
  }

  #forget(): void {
    this.#programs.clear();
    this.#kept.clear();
    this.#parsed = undefined;
  }

  /** A file's new text may add globals, or bring declaration files into the program by importing them. */
  #reachesAll(file: string, before = ''): boolean {
    const text = this.#disk.readFile(file) ?? '';
    const specifiers = (of: string): string =>
      String(this.#typescript.preProcessFile(of).importedFiles.map(({ fileName }) => fileName));
    return isGlobal(text) || specifiers(before) !== specifiers(text);
  }

  #project(): ParsedConfig {
    if (this.#parsed) return this.#parsed;
    const { readFile, fileExists, readDirectory } = this.#disk;
    const parsed = this.#typescript.getParsedCommandLineOfConfigFile(this.#config, undefined, {
      ...{ readFile, fileExists, readDirectory },
      useCaseSensitiveFileNames: this.#typescript.sys.useCaseSensitiveFileNames,
      getCurrentDirectory: () => path.dirname(this.#config),
      onUnRecoverableConfigFileDiagnostic: () => {},
    });
    if (!parsed) throw new RootswapError('build-failed', 'build', `${this.#config} cannot be read.`);
    return (this.#parsed = { options: parsed.options, files: parsed.fileNames });
  }

  #alone(file: string, { text, format }: EmitRequest, options: ts.CompilerOptions): Pick<Kept, 'output'> {
    const extension = format === 'commonjs' ? '.cts' : '.mts';
    const fileName = followsNode(this.#typescript, options.module) ? file.replace(/\.ts$/, extension) : file;
    const result = this.#typescript.transpileModule(text, {
      fileName,
      compilerOptions: options,
      reportDiagnostics: true,
    });
    return { output: this.#output(result.diagnostics ?? [], result.outputText, result.sourceMapText) };
  }

  #inProgram(
    file: string,
    { format }: EmitRequest,
    options: ts.CompilerOptions,
  ): Pick<Kept, 'output' | 'sees'> {
    const project = this.#project();
    let programs = this.#programs.get(format);
    programs ??= new Programs(this.#typescript, options, this.#disk, path.dirname(this.#config));
    this.#programs.set(format, programs);
    // A folder may hold files that its tsconfig does not include.
    if (!project.files.includes(file)) project.files = [...project.files, file];
    const program = programs.of(project.files);
    const source = program.getSourceFile(file);
    if (!source) return { output: { offset: 0, why: 'TypeScript cannot read the file.' }, sees: new Set() };
    let code: string | undefined;
    let map: string | undefined;
    program.emit(source, (name, text) => void (name.endsWith('.map') ? (map = text) : (code = text)));
    const output = this.#output(program.getSyntacticDiagnostics(source), code, map);
    return { output, sees: visibleFrom(program, source) };
  }

  #output(diagnostics: readonly ts.Diagnostic[], code: string | undefined, map: string | undefined): Output {
    const fault = diagnostics.find(({ file }) => file);
    if (fault) {
      const why = this.#typescript.flattenDiagnosticMessageText(fault.messageText, ' ');
      return { offset: fault.start ?? 0, why };
    }
    if (code === undefined || map === undefined)
      return { offset: 0, why: 'TypeScript emits nothing for it.' };
    const { mappings } = JSON.parse(map) as { mappings: string };
    return { code: code.replace(/\/\/# sourceMappingURL=.*$/, ''), mappings };
  }
}

const maxCompilers = 4;
const compilers = new Map<string, Compiler>();

/** The compiler for a tsconfig, up to date with the disk. The last few are kept, since a start is slow. */
export function compilerFor(installed: Installed, config: string, volume: Volume): Compiler {
  const key = JSON.stringify([installed, config]);
  const compiler = compilers.get(key) ?? new Compiler(installed, config, volume);
  compilers.delete(key);
  compilers.set(key, compiler);
  if (compilers.size > maxCompilers) compilers.delete(compilers.keys().next().value!);
  compiler.refresh(volume);
  return compiler;
}
