import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.xml.parsers.DocumentBuilderFactory;
import org.w3c.dom.Element;
import org.w3c.dom.NodeList;

/** Arguments: the class version, and a file of "PASSES TEST" lines. A test with 0 passes may fail. */
public class Verify {
    public static void main(String[] arguments) throws Exception {
        Map<String, Integer> expected = new HashMap<>();
        for (String line : Files.readAllLines(Path.of(arguments[1]))) {
            String[] fields = line.split(" ", 2);
            expected.put(fields[1], Integer.parseInt(fields[0]));
        }
        Map<String, Integer> passes = new HashMap<>();
        List<String> problems = new ArrayList<>();
        for (Path file : Files.walk(Path.of(".")).filter(Files::isRegularFile).toList()) {
            String path = file.toString();
            if (path.matches(".*/target/classes/(?!META-INF/versions/).*\\.class")) {
                int version = ByteBuffer.wrap(Files.readAllBytes(file)).getShort(6);
                if (version != Integer.parseInt(arguments[0])) {
                    problems.add(path + " has version " + version);
                }
            } else if (path.matches(".*/target/(surefire|failsafe)-reports/(.*/)?TEST-.*\\.xml")) {
                NodeList cases = DocumentBuilderFactory.newInstance().newDocumentBuilder().parse(file.toFile())
                        .getElementsByTagName("testcase");
                for (int at = 0; at < cases.getLength(); at++) {
                    Element test = (Element) cases.item(at);
                    String name = plain(test.getAttribute("classname")) + "#" + plain(test.getAttribute("name"));
                    if (has(test, "failure") || has(test, "error")) {
                        if (expected.getOrDefault(name, 1) > 0) {
                            problems.add(name + " fails");
                        }
                    } else if (!has(test, "skipped")) {
                        passes.merge(name, 1, Integer::sum);
                    }
                }
            }
        }
        expected.forEach((name, count) -> {
            if (passes.getOrDefault(name, 0) < count) {
                problems.add(name + " did not pass");
            }
        });
        problems.forEach(System.out::println);
        System.exit(problems.isEmpty() ? 0 : 1);
    }

    private static String plain(String name) {
        return name.split("[(\\[{#]", 2)[0].trim();
    }

    private static boolean has(Element test, String child) {
        return test.getElementsByTagName(child).getLength() > 0;
    }
}
