import com.fasterxml.jackson.databind.ObjectMapper;
import gr.uom.java.xmi.VariableDeclarationContainer;
import gr.uom.java.xmi.diff.ExtractOperationRefactoring;
import gr.uom.java.xmi.diff.InlineOperationRefactoring;
import gr.uom.java.xmi.diff.MoveOperationRefactoring;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.refactoringminer.api.Refactoring;
import org.refactoringminer.api.RefactoringHandler;
import org.refactoringminer.rm1.GitHistoryRefactoringMinerImpl;

/** Detect FOLDER: writes the refactorings from its before/ to its after/, to its report.json. */
public class Detect {
    public static void main(String[] arguments) throws IOException {
        Path folder = Path.of(arguments[0]);
        List<Map<String, Object>> found = new ArrayList<>();
        RefactoringHandler handler = new RefactoringHandler() {
            @Override
            public void handle(String commit, List<Refactoring> refactorings) {
                refactorings.forEach(refactoring -> found.add(describe(refactoring)));
            }

            @Override
            public void handleException(String commit, Exception exception) {
                exception.printStackTrace();
                System.exit(1);
            }
        };
        new GitHistoryRefactoringMinerImpl()
                .detectAtFileContents(sources(folder.resolve("before")), sources(folder.resolve("after")), handler);
        new ObjectMapper().writeValue(folder.resolve("report.json").toFile(), found);
    }

    private static Map<String, Object> describe(Refactoring refactoring) {
        System.out.println(refactoring);
        Map<String, Object> found = new HashMap<>();
        found.put("type", refactoring.getName());
        found.put("description", refactoring.toString());
        if (refactoring instanceof ExtractOperationRefactoring it) {
            found.put("from", describe(it.getSourceOperationBeforeExtraction()));
            found.put("to", describe(it.getExtractedOperation()));
        } else if (refactoring instanceof InlineOperationRefactoring it) {
            found.put("from", describe(it.getInlinedOperation()));
            found.put("to", describe(it.getTargetOperationAfterInline()));
        } else if (refactoring instanceof MoveOperationRefactoring it) {
            found.put("from", describe(it.getOriginalOperation()));
            found.put("to", describe(it.getMovedOperation()));
        }
        return found;
    }

    private static Map<String, Object> describe(VariableDeclarationContainer method) {
        var place = method.getLocationInfo();
        return Map.of("file", place.getFilePath(), "class", method.getClassName(), "name", method.getName(),
                "first_line", place.getStartLine(), "last_line", place.getEndLine());
    }

    private static Map<String, String> sources(Path root) throws IOException {
        Map<String, String> sources = new TreeMap<>();
        try (Stream<Path> paths = Files.walk(Files.createDirectories(root))) {
            for (Path path : paths.filter(Files::isRegularFile).toList()) {
                sources.put(root.relativize(path).toString(), new String(Files.readAllBytes(path), StandardCharsets.UTF_8));
            }
        }
        return sources;
    }
}
