import { compile } from '../../scripts/compile.mjs';
import { buildPage } from '../../scripts/page.mjs';

// Child processes import the package by name, and the orchestrator serves the built page, so dist/ must be current.
export default () => compile().then(buildPage);
