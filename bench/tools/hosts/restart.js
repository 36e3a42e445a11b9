import { serve } from '../../tools/serve.js';
import * as entry from './logic/entry.js';

serve(() => entry);
