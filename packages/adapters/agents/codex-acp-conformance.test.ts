import { subjects } from "../test/subjects.ts"
import { conforms } from "./support.ts"

conforms(subjects["codex-acp"])
